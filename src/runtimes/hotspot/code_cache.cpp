#include "runtimes/hotspot/code_cache.h"

namespace sonde::runtimes::hotspot {
namespace {

Blob::Kind kind_of_blob(std::string_view name) {
  if (name == "nmethod") return Blob::Kind::compiled;
  if (name == "native nmethod") return Blob::Kind::native_wrapper;
  if (name == "Interpreter") return Blob::Kind::interpreter;
  if (name.ends_with(" adapters")) return Blob::Kind::adapter;
  if (name == "DeoptimizationBlob" || name == "UncommonTrapBlob") return Blob::Kind::deoptimizer;
  return name.starts_with("upcall_stub") ? Blob::Kind::upcall : Blob::Kind::stub;
}

// At most, once all its code has been read.
size_t bytes_held_by(const Blob& blob) {
  return sizeof blob + blob.scopes.held_bytes() + (blob.code ? blob.code_size() * 5 / 4 + 2048 : 0);
}

}  // namespace

std::shared_ptr<Blob> CodeCache::remembered(uint64_t pc) {
  constexpr size_t max_held_bytes = 64 << 20;
  if (std::exchange(purges_seen_, methods_.purge_count()) != methods_.purge_count() || held_bytes_ > max_held_bytes) {
    by_end_.clear();
    held_bytes_ = 0;
  }
  const auto found = by_end_.upper_bound(pc);
  return found != by_end_.end() && found->second->contains(pc) ? found->second : nullptr;
}

std::shared_ptr<Blob> CodeCache::find(uint64_t pc) {
  auto blob = remembered(pc);
  return blob && !blob->freshness.has_expired() ? blob : find_anew(pc);
}

std::shared_ptr<Blob> CodeCache::find_anew(uint64_t pc) {
  if (auto blob = remembered(pc)) {
    if (blob->freshness.is_new()) return blob;
    if (!is_replaced(*blob)) {
      blob->freshness.renew();
      return blob;
    }
    held_bytes_ -= bytes_held_by(*blob);
    by_end_.erase(blob->code_end);
  }
  const auto block = block_holding(pc);
  auto blob = block ? read_blob(*block) : nullptr;
  if (!blob || !blob->contains(pc)) return nullptr;
  remember(blob);
  return blob;
}

bool CodeCache::is_replaced(const Blob& blob) const {
  const uint32_t lead = layout_.heap_block.size;
  const Object block(memory_, blob.identity.address - lead,
                     lead + (blob.is_method() ? layout_.nmethod.size : layout_.blob.size));
  if (!block) return false;  // The last samples of a process are read after its end.
  const auto value = [&](Field field) { return block[{field.offset + lead, field.size}]; };
  const BlobIdentity now = {blob.identity.address, value(layout_.blob.total_size), value(layout_.blob.name),
                            blob.is_method() ? value(layout_.nmethod.compile_id) : 0};
  return block[layout_.heap_block.is_used] == 0 || now != blob.identity;
}

// The map has a byte for each segment, which says how far to go back towards the first of its block.
std::optional<uint64_t> CodeCache::block_holding(uint64_t pc) const {
  constexpr uint8_t is_free = 0xff;
  constexpr size_t max_hops = 1024;
  const auto heap =
      std::ranges::find_if(layout_.heaps, [&](const auto& one) { return pc >= one.start && pc < one.end; });
  if (heap == layout_.heaps.end()) return std::nullopt;
  NearbyReader map(memory_);
  uint64_t segment = (pc - heap->start) >> heap->segment_bits;
  for (size_t hops = 0; hops < max_hops; ++hops) {
    const ByteSpan entry = map.from(heap->segment_map + segment);
    const uint8_t distance = entry.empty() ? is_free : load<uint8_t>(entry.data());
    if (distance == is_free || distance > segment) break;
    if (distance == 0) return heap->start + (segment << heap->segment_bits);
    segment -= distance;
  }
  return std::nullopt;
}

std::shared_ptr<Blob> CodeCache::read_blob(uint64_t block) {
  constexpr uint64_t max_frame_words = 1 << 17, max_code_size = 32 << 20;
  constexpr size_t max_name = 128;
  const auto& fields = layout_.blob;
  const uint64_t address = block + layout_.heap_block.size;
  if (read_field(memory_, block, layout_.heap_block.is_used) == 0) return nullptr;
  const Object header(memory_, address, layout_.nmethod.size);
  auto name = header ? memory_.read_c_string(header[fields.name], max_name) : std::nullopt;
  if (!name) return nullptr;

  auto blob = std::make_shared<Blob>();
  blob->identity = {address, header[fields.total_size], header[fields.name], 0};
  blob->kind = kind_of_blob(*name);
  blob->name = std::move(*name);
  blob->code_start = fields.code_begin ? header[fields.code_begin] : address + header[fields.code_offset];
  blob->code_end = address + header[fields.code_end];
  if (blob->code_start < address || blob->code_end > address + blob->identity.size || blob->code_size() > max_code_size)
    return nullptr;
  if (const uint64_t words = header[fields.frame_words]; words >= 2 && words <= max_frame_words)
    blob->frame_size = words * sizeof(uint64_t);
  if (blob->is_method()) read_method(header, *blob);
  return blob->is_method() && !blob->method ? nullptr : blob;
}

void CodeCache::read_method(const Object& header, Blob& blob) {
  const auto& fields = layout_.nmethod;
  blob.identity.compile_id = header[fields.compile_id];
  blob.method = methods_.find(header[fields.method]);
  blob.code.emplace(memory_);
  if (blob.kind != Blob::Kind::compiled) return;

  const uint64_t address = blob.identity.address, handler_base = fields.immutable_data ? address : 0;
  blob.deopt_handlers = {handler_base + header[fields.deopt_handler],
                         handler_base + header[fields.deopt_method_handle_handler]};
  blob.stubs_start = address + header[fields.stubs];
  blob.original_pc_offset = header[fields.original_pc];

  const auto table = [&](uint64_t base, uint64_t start, uint64_t end) {
    constexpr uint64_t max_size = 4 << 20;
    return end - start > max_size ? Bytes() : memory_.read_bytes(base + start, end - start).value_or(Bytes());
  };
  Scopes::Tables tables;
  if (fields.immutable_data) {
    tables.places = table(header[fields.immutable_data], header[fields.places], header[fields.scopes]);
    tables.scopes = table(header[fields.immutable_data], header[fields.scopes], header[fields.immutable_size]);
    tables.metadata = fields.metadata ? table(0, blob.code_end + header[fields.metadata], address + blob.identity.size)
                                      : table(header[layout_.blob.mutable_data], header[layout_.blob.relocation_size],
                                              header[layout_.blob.mutable_size]);
  } else {
    tables.metadata = table(0, address + header[fields.metadata], header[fields.scopes]);
    tables.scopes = table(0, header[fields.scopes], address + header[fields.places]);
    tables.places = table(address, header[fields.places], header[fields.dependencies]);
  }
  blob.scopes = Scopes(layout_, blob.code_start, std::move(tables));
}

void CodeCache::remember(const std::shared_ptr<Blob>& blob) {
  auto old = by_end_.upper_bound(blob->code_start);
  while (old != by_end_.end() && old->second->code_start < blob->code_end) {
    held_bytes_ -= bytes_held_by(*old->second);
    old = by_end_.erase(old);
  }
  held_bytes_ += bytes_held_by(*blob);
  by_end_.emplace(blob->code_end, blob);
}

}  // namespace sonde::runtimes::hotspot
