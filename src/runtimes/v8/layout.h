// Where one build of V8 keeps things. Offsets count from an object's start, or for `frame` from the frame pointer.
#pragma once
#include "base/result.h"
#include "runtimes/runtime_binary.h"

namespace sonde::runtimes::v8 {

constexpr int32_t word_size = 8;

struct Layout {
  struct {
    int32_t first_non_string, function, shared_info, scope_info, script, code, bytecode, interpreter_data,
        feedback_vector, byte_array, trusted_byte_array, deoptimization_data, literals, first_uncompiled,
        last_uncompiled;
  } type;
  struct {
    int32_t marker, function, bytecode, bytecode_offset, feedback_vector, wasm_marker, regexp_marker;
  } frame;
  struct {
    int32_t length, shape_mask, sequential, cons, sliced, thin, external, one_byte, characters, first, second, parent,
        offset, actual, external_characters;
  } string;
  struct {
    int32_t data, name_or_scope, script, literal_id;
  } shared_info;
  struct {
    int32_t flags, local_count, first_local;
    bool counts_module_variables_first;
    int32_t positions;  // 0 if they come after the optional fields.
  } scope;
  struct {
    int32_t inferred_name, start, end;
  } uncompiled;
  struct {
    int32_t source, name, first_line, id;
  } script;
  struct {
    int32_t positions, instructions;
    ByteSpan sizes;  // Of each instruction: without a prefix, and then after each of the two.
  } bytecode;
  struct {
    int32_t data, positions, stream, flags, size, kind_mask, baseline_kind, stream_header_size;
  } code;
  struct {
    int32_t literals, shared_info, inlinings, first_exit;  // Indexes.
    int32_t in_wrapper;                                    // Of the shared information. 0 if it has no wrapper.
    ByteSpan operand_counts;                               // For FrameDescriptions. Empty if they cannot be read.
  } deoptimization;
  int32_t type_in_map, array_length, array_items, shared_info_in_function, shared_info_in_feedback, page_flags;
  bool has_debug_info_for_script;
};

Result<Layout> read_layout(const RuntimeBinary& binary);

}  // namespace sonde::runtimes::v8
