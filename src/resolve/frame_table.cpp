#include "resolve/frame_table.h"

#include <fmt/format.h>

#include "base/text.h"
#include "image/demangle.h"
#include "image/unwind/unwind_table.h"
#include "perfdata/sample.h"

namespace sonde::resolve {
namespace {

// For a "return address" at a function's first byte. It is one only if the function before ends with a call. Otherwise
// it is a signal's return stub, an instruction that an interrupt struck in the kernel, whose chains do not mark those,
// or a function pointer that a stray frame pointer led to.
bool follows_a_call(const Dso& dso, LinkAddress address) {
  if (dso.in_kernel()) return false;
  const image::UnwindTable* table = dso.image()->unwind_table();
  return table ? table->call_before(address).is_call : dso.image()->symbol_at(address - 1) != nullptr;
}

struct ImageAddress {
  const image::Image* image;
  LinkAddress address;  // What to look up.
  FileOffset offset;    // Of that same byte.
};

std::optional<ImageAddress> locate_code(const FrameKey& key) {
  const image::Image* image = key.dso ? key.dso->image() : nullptr;
  if (!image) return std::nullopt;
  const std::optional<LinkAddress> exact = image->link_address(key.offset);
  if (exact && !key.is_return) return ImageAddress{image, *exact, key.offset};
  const image::Symbol* symbol = exact ? image->symbol_at(*exact) : nullptr;
  if (symbol && symbol->start == *exact && !follows_a_call(*key.dso, *exact))
    return ImageAddress{image, *exact, key.offset};
  const std::optional<LinkAddress> call = key.is_return ? image->link_address(key.offset - 1) : std::nullopt;
  if (!call) return std::nullopt;
  return ImageAddress{image, *call, key.offset - 1};
}

std::optional<Function::Identity> identify_function(const FrameKey& key) {
  if (key.dso && key.dso->kind() == Dso::Kind::kernel_symbol) {
    return Function::Identity{.dso = key.dso, .size = key.dso->identity().size, .stored_name = key.dso->path()};
  }
  const std::optional<ImageAddress> place = locate_code(key);
  if (!place) return std::nullopt;
  const auto offset_of = [&](LinkAddress start) { return place->offset - (place->address - start); };
  if (const image::Symbol* symbol = place->image->symbol_at(place->address)) {
    return Function::Identity{key.dso, offset_of(symbol->start), symbol->start, symbol->size, symbol->name,
                              false,   symbol->binding};
  }
  const std::optional<image::CodeRange> range = place->image->unnamed_function_at(place->address);
  if (!range) return std::nullopt;
  return Function::Identity{key.dso, offset_of(range->start), range->start, range->size};
}

}  // namespace

const std::string& Function::name() const {
  return name_.get([&] {
    if (!has_name()) return fmt::format("{}+{:#x}", printable(identity_.dso->short_name()), raw(identity_.offset));
    if (!demangle_ || (identity_.dso && identity_.dso->kind() == Dso::Kind::script))
      return printable(identity_.stored_name);
    const image::Image* image =
        identity_.dso && identity_.dso->kind() == Dso::Kind::file ? identity_.dso->image() : nullptr;
    return printable(
        image::demangle(identity_.stored_name, true, image ? image->languages() : image::AmbiguousLanguages()));
  });
}

FrameTable::~FrameTable() {
  for (uint32_t id = 0; id < size(); ++id) {
    if (const std::vector<Site>* sites = entry(FrameId{id}).sites; sites != &no_source_) delete sites;
  }
}

FrameId FrameTable::intern(const FrameKey& key) {
  const auto is_wanted = [&](uint32_t id) { return (*this)[FrameId{id}] == key; };
  const auto add = [&] {
    const bool is_nowhere = !key.dso && raw(key.offset) != perfdata::truncated_stack_address;
    return entries_.add(key, is_nowhere ? nullptr : unresolved(), is_nowhere ? &no_source_ : nullptr);
  };
  return FrameId{frame_ids_.find_or_add(key.hash(), is_wanted, add)};
}

bool FrameTable::is_truncation(FrameId id) const {
  const FrameKey& key = (*this)[id];
  return !key.dso && raw(key.offset) == perfdata::truncated_stack_address;
}

const Function* FrameTable::intern_function(const Function::Identity& identity) const {
  const uint64_t name_hash = identity.is_inlined ? std::hash<std::string_view>()(identity.stored_name) : 0;
  const uint32_t hash = hash_words(reinterpret_cast<uintptr_t>(identity.dso) ^ name_hash, raw(identity.address));
  const auto is_wanted = [&](uint32_t index) {
    const Function::Identity& kept = functions_[index].identity();
    // Mostly they are the same bytes, which are far away and not worth reading.
    const auto place_of = [](std::string_view name) { return std::pair(name.data(), name.size()); };
    return kept.dso == identity.dso && kept.address == identity.address && kept.is_inlined == identity.is_inlined &&
           (place_of(kept.stored_name) == place_of(identity.stored_name) || kept.stored_name == identity.stored_name);
  };
  return &functions_[function_ids_.find_or_add(hash, is_wanted, [&] { return functions_.add(identity, demangle_); })];
}

// Two threads may both get here for one frame. They find the same answer.
const Function* FrameTable::resolve_function(FrameId id) const {
  const FrameKey& key = (*this)[id];
  const auto identity = is_truncation(id) ? Function::Identity{.offset = key.offset, .stored_name = "[truncated]"}
                                          : identify_function(key);
  const Function* function = identity ? intern_function(*identity) : nullptr;
  entry(id).function.store(function, std::memory_order_release);
  return function;
}

std::span<const Site> FrameTable::sites(FrameId id) const {
  static constexpr Site unknown_site;
  const std::vector<Site>* known = entry(id).sites.load(std::memory_order_acquire);
  if (!known) known = resolve_sites(id);
  if (known != &no_source_) return *known;
  const Function* real = function(id);
  return {real ? &real->site_without_source() : &unknown_site, 1};
}

const std::vector<Site>* FrameTable::resolve_sites(FrameId id) const {
  const std::optional<ImageAddress> place = locate_code((*this)[id]);
  const auto source = place ? place->image->source_frames(place->address) : std::vector<image::SourceFrame>();
  if (source.empty()) return entry(id).sites = &no_source_;

  const Function* real = function(id);
  auto sites = std::make_unique<std::vector<Site>>();
  sites->reserve(source.size());
  for (const image::SourceFrame& frame : std::span(source).first(source.size() - 1)) {
    Function::Identity inlined = real ? real->identity() : Function::Identity{.dso = (*this)[id].dso};
    inlined.stored_name = frame.function.empty() ? "??" : frame.function;
    inlined.is_inlined = true;
    sites->push_back({intern_function(inlined), frame.file, frame.line});
  }
  sites->push_back({real, source.back().file, source.back().line});
  const std::vector<Site>* known = nullptr;
  return entry(id).sites.compare_exchange_strong(known, sites.get(), std::memory_order_acq_rel) ? sites.release()
                                                                                                : known;
}

}  // namespace sonde::resolve
