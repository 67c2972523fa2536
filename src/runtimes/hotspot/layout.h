// Where a running JVM keeps what is needed to walk and name its frames.
#pragma once
#include "runtimes/hotspot/remote.h"
#include "runtimes/runtime.h"

namespace sonde::runtimes::hotspot {

struct Layout {
  int version = 0;

  // These stay as they are once the JVM has started.
  uint64_t code_start = 0, code_end = 0;
  uint64_t call_stub_return = 0;  // Where Java code returns to, if native code called it.
  struct Heap {
    uint64_t start = 0, end = 0;
    uint64_t segment_map = 0;
    uint64_t segment_bits = 0;
  };
  std::vector<Heap> heaps;

  struct {
    uint32_t size;
    Field is_used;
  } heap_block{};
  struct {
    uint32_t size;
    Field total_size, name, frame_words, code_end;
    Field code_begin;   // Until JDK 22 an address,
    Field code_offset;  // and then from the blob's start.
    Field mutable_data, mutable_size, relocation_size;
  } blob{};
  struct {
    uint32_t size;
    Field method, compile_id, original_pc, stubs;
    Field deopt_handler, deopt_method_handle_handler;  // Until JDK 22 addresses, and then from the blob's start.
    Field metadata, scopes, places, dependencies;
    Field immutable_data, immutable_size;
  } nmethod{};
  struct {
    uint32_t size;
    Field pc_offset, scope_offset;
  } place{};  // A PcDesc.

  struct {
    uint32_t size;
    Field const_method, access_flags;
  } method{};
  struct {
    uint32_t size;
    Field pool, total_words, flags, code_size, name_index, signature_index;
  } const_method{};
  struct {
    uint32_t size;
    Field holder, length, source_file_index;
  } pool{};
  struct {
    Field name, pool;
  } klass{};
  struct {
    Field length, body;
  } symbol{};

  struct {
    uint64_t queue_variable;
    Field buffer, end;
    Field codelet_size, codelet_description;
  } interpreter{};
};

// Nothing while the JVM is starting, or if its tables are not as expected of that version.
std::optional<Layout> read_layout(const RuntimeProcess& process, int version);

}  // namespace sonde::runtimes::hotspot
