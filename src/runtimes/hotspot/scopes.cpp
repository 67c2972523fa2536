#include "runtimes/hotspot/scopes.h"

#include "runtimes/hotspot/packed_numbers.h"

namespace sonde::runtimes::hotspot {

Scopes::Scopes(const Layout& layout, uint64_t code_start, Tables tables)
    : version_(layout.version),
      code_start_(code_start),
      scopes_(std::move(tables.scopes)),
      metadata_(std::move(tables.metadata)),
      methods_(metadata_.size() / sizeof(uint64_t)) {
  places_.reserve(tables.places.size() / layout.place.size);
  for (ByteReader reader(tables.places); reader.remaining() >= layout.place.size;) {
    const std::byte* entry = reader.take(layout.place.size).data();
    const Place place = {load<uint32_t>(entry + layout.place.pc_offset.offset),
                         load<uint32_t>(entry + layout.place.scope_offset.offset)};
    // The entries at the two ends have no scope.
    const bool is_in_order = places_.empty() || place.pc_offset > places_.back().pc_offset;
    if (place.scope_offset != 0 && is_in_order) places_.push_back(place);
  }
}

size_t Scopes::held_bytes() const {
  return places_.capacity() * sizeof(Place) + scopes_.size() + metadata_.size() + std::span(methods_).size_bytes();
}

std::vector<Scopes::Place>::const_iterator Scopes::place_from(uint64_t pc) const {
  return std::ranges::lower_bound(places_, pc - code_start_, {}, &Place::pc_offset);
}

bool Scopes::describes(uint64_t pc) const {
  const auto place = place_from(pc);
  return place != places_.end() && place->pc_offset == pc - code_start_;
}

const JavaMethod* Scopes::method_numbered(uint32_t number, Methods& methods) {
  if (number == 0 || number > methods_.size()) return nullptr;
  auto& method = methods_[number - 1];
  if (!method) method = methods.find(load<uint64_t>(&metadata_[(number - 1) * sizeof(uint64_t)]));
  return method.get();
}

bool Scopes::name_frames(uint64_t pc, Methods& methods, std::vector<RuntimeAddress>& named) {
  constexpr size_t max_depth = 256;
  const auto place = place_from(pc);
  if (place == places_.end()) return false;
  const size_t before = named.size();
  for (uint32_t offset = place->scope_offset; named.size() - before < max_depth;) {
    ByteReader reader(scopes_);
    reader.take(offset);
    offset = read_packed(reader, version_);
    const JavaMethod* method = method_numbered(read_packed(reader, version_), methods);
    const uint32_t position = read_packed(reader, version_);  // 0 is the entry, before the first bytecode.
    if (!method || !reader.ok()) break;
    named.push_back(method->address_at(std::max(position, 1U) - 1));
    if (offset == 0) return true;
  }
  named.resize(before);
  return false;
}

}  // namespace sonde::runtimes::hotspot
