#include "runtimes/hotspot/layout.h"

#include "runtimes/hotspot/vm_tables.h"

namespace sonde::runtimes::hotspot {
namespace {

class LayoutReader {
 public:
  LayoutReader(const RuntimeProcess& process, int version) : memory_(process.memory), tables_(process) {
    layout_.version = version;
  }

  std::optional<Layout> read() {
    // The call stub is generated after the code cache has been set up.
    layout_.call_stub_return = variable("StubRoutines::_call_stub_return_address");
    if (!is_complete_) return std::nullopt;
    read_heaps();
    read_blobs();
    read_methods();
    layout_.interpreter = {.queue_variable = needed(tables_.address_of("AbstractInterpreter::_code")),
                           .buffer = field("StubQueue::_stub_buffer"),
                           .end = field("StubQueue::_queue_end"),
                           .codelet_size = field("InterpreterCodelet::_size"),
                           .codelet_description = field("InterpreterCodelet::_description")};
    return is_complete_ ? std::optional(layout_) : std::nullopt;
  }

 private:
  template <typename T>
  T needed(T value) {
    is_complete_ &= static_cast<bool>(value);
    return value;
  }
  Field field(std::string_view name) { return needed(tables_.field(name)); }
  uint32_t size_of(std::string_view type) { return needed(tables_.size_of(type)); }
  uint64_t variable(std::string_view name) { return needed(memory_.read(tables_.address_of(name)).value_or(0)); }
  uint64_t value(uint64_t object, std::string_view name) { return needed(read_field(memory_, object, field(name))); }

  void read_heaps() {
    constexpr uint64_t max_heaps = 8, max_segment_bits = 16, max_cache_size = 4ULL << 30;
    layout_.code_start = variable("CodeCache::_low_bound");
    layout_.code_end = variable("CodeCache::_high_bound");
    const uint64_t list = variable("CodeCache::_heaps");
    const uint64_t count = value(list, "GrowableArrayBase::_len"), items = value(list, "GrowableArray<int>::_data");
    needed(count <= max_heaps && layout_.code_end - layout_.code_start <= max_cache_size);
    for (uint64_t index = 0; is_complete_ && index < count; ++index) {
      const uint64_t heap = memory_.read(items + index * sizeof(uint64_t)).value_or(0);
      const uint64_t space = heap + field("CodeHeap::_memory").offset, map = heap + field("CodeHeap::_segmap").offset;
      layout_.heaps.push_back({.start = value(space, "VirtualSpace::_low_boundary"),
                               .end = value(space, "VirtualSpace::_high_boundary"),
                               .segment_map = value(map, "VirtualSpace::_low_boundary"),
                               .segment_bits = value(heap, "CodeHeap::_log2_segment_size")});
      needed(layout_.heaps.back().segment_bits <= max_segment_bits);
    }
    layout_.heap_block = {size_of("HeapBlock"), field("HeapBlock::Header::_used")};
  }

  void read_blobs() {
    auto& blob = layout_.blob;
    auto& nmethod = layout_.nmethod;
    blob.size = size_of("CodeBlob");
    blob.total_size = field("CodeBlob::_size");
    blob.name = field("CodeBlob::_name");
    blob.frame_words = field("CodeBlob::_frame_size");
    blob.code_end = field("CodeBlob::_data_offset");
    nmethod.size = size_of("nmethod");
    nmethod.compile_id = field("nmethod::_compile_id");
    nmethod.original_pc = field("nmethod::_orig_pc_offset");
    nmethod.stubs = field("nmethod::_stub_offset");
    nmethod.places = field("nmethod::_scopes_pcs_offset");
    layout_.place = {size_of("PcDesc"), field("PcDesc::_pc_offset"), field("PcDesc::_scope_decode_offset")};
    needed(std::max(layout_.place.pc_offset.offset, layout_.place.scope_offset.offset) + 4 <= layout_.place.size);
    if (layout_.version < 23) {
      blob.code_begin = field("CodeBlob::_code_begin");
      nmethod.method = field("CompiledMethod::_method");
      nmethod.deopt_handler = field("CompiledMethod::_deopt_handler_begin");
      nmethod.deopt_method_handle_handler = field("CompiledMethod::_deopt_mh_handler_begin");
      nmethod.scopes = field("CompiledMethod::_scopes_data_begin");
      nmethod.dependencies = field("nmethod::_dependencies_offset");
    } else {
      blob.code_offset = field("CodeBlob::_code_offset");
      nmethod.method = field("nmethod::_method");
      nmethod.deopt_handler = field("nmethod::_deopt_handler_offset");
      nmethod.deopt_method_handle_handler = field("nmethod::_deopt_mh_handler_offset");
      nmethod.scopes = field("nmethod::_scopes_data_offset");
      nmethod.immutable_data = field("nmethod::_immutable_data");
      nmethod.immutable_size = field("nmethod::_immutable_data_size");
    }
    if (layout_.version < 25) {
      nmethod.metadata = field("nmethod::_metadata_offset");
    } else {
      blob.mutable_data = field("CodeBlob::_mutable_data");
      blob.mutable_size = field("CodeBlob::_mutable_data_size");
      blob.relocation_size = field("CodeBlob::_relocation_size");
    }
  }

  void read_methods() {
    layout_.method = {size_of("Method"), field("Method::_constMethod"), field("Method::_access_flags")};
    layout_.const_method = {.size = size_of("ConstMethod"),
                            .pool = field("ConstMethod::_constants"),
                            .total_words = field("ConstMethod::_constMethod_size"),
                            .flags = field(layout_.version < 21 ? "ConstMethod::_flags" : "ConstMethod::_flags._flags"),
                            .code_size = field("ConstMethod::_code_size"),
                            .name_index = field("ConstMethod::_name_index"),
                            .signature_index = field("ConstMethod::_signature_index")};
    layout_.pool = {.size = size_of("ConstantPool"),
                    .holder = field("ConstantPool::_pool_holder"),
                    .length = field("ConstantPool::_length"),
                    .source_file_index = field("ConstantPool::_source_file_name_index")};
    layout_.klass = {field("Klass::_name"), field("InstanceKlass::_constants")};
    layout_.symbol = {field("Symbol::_length"), field("Symbol::_body")};
  }

  const ProcessMemory& memory_;
  VmTables tables_;
  Layout layout_;
  bool is_complete_ = true;
};

}  // namespace

std::optional<Layout> read_layout(const RuntimeProcess& process, int version) {
  return LayoutReader(process, version).read();
}

}  // namespace sonde::runtimes::hotspot
