// Where one version of CPython keeps things. Each number is an offset in a struct, or 0 if that version lacks the
// field.
#pragma once
#include "runtimes/runtime_binary.h"

namespace sonde::runtimes::cpython {

struct Layout {
  int32_t minor_version = 0;

  int32_t first_interpreter = 0, next_interpreter = 0;
  int32_t first_thread = 0, next_thread = 0, thread_id = 0;
  int32_t cframe = 0;  // If there is one, `top_frame` is in it.
  int32_t top_frame = 0;

  int32_t frame_caller = 0, frame_code = 0;
  int32_t frame_instruction = 0;  // A pointer. Before 3.11 a 32-bit index.
  int32_t frame_globals = 0;
  int32_t frame_kind = 0;  // One byte: in 3.11 whether an evaluator started with it, and later who owns it.

  int32_t code_file = 0, code_first_line = 0, code_lines = 0;
  int32_t code_name = 0;  // From 3.11 the qualified one.
  int32_t code_instructions = 0;

  int32_t object_type = 0, object_size = 0, type_name = 0, bytes_data = 0;
  int32_t string_length = 0, string_state = 0, ascii_data = 0, wide_data = 0;
  int32_t dict_keys = 0, type_flags = 0, type_dict = 0, function_code = 0, function_name = 0;

  // Places in the table that _PyRuntime starts with. The states of interpreters and threads change between patches.
  int32_t is_free_threaded = 0;
  std::vector<std::pair<int32_t Layout::*, size_t>> told;
};

Result<Layout> find_layout(const RuntimeBinary& binary);

}  // namespace sonde::runtimes::cpython
