// Where one version of PHP keeps things. Each number is an offset in a struct, unless its name says otherwise.
#pragma once
#include "runtimes/runtime_binary.h"

namespace sonde::runtimes::php {

struct Layout {
  int32_t version = 0;  // 802 is 8.2.
  int32_t top_frame = 0;

  uint16_t frame_opcode = 0, frame_function = 0, frame_flags = 0, frame_caller = 0;
  uint32_t first_of_evaluator_flag = 0;

  int32_t function_flags = 0, function_name = 0, function_class = 0;
  // Only functions that are written in PHP have these.
  int32_t function_opcode_count = 0, function_opcodes = 0, function_file = 0;
  int32_t function_lines = 0;  // The first and the last, of 32 bits each.
  uint32_t from_trait_flag = 0, trampoline_flag = 0;

  int32_t class_name = 0;
  uint32_t opcode_size = 0;
  int32_t opcode_line = 0;

  // The same in all versions.
  static constexpr int32_t string_hash = 8;
};

Result<Layout> find_layout(const RuntimeBinary& binary);

}  // namespace sonde::runtimes::php
