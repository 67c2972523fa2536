// Where one version of Ruby keeps things. Each number is an offset in a struct, or 0 if that version lacks the field.
#pragma once
#include "runtimes/runtime_binary.h"

namespace sonde::runtimes::ruby {

struct Layout {
  int32_t version = 0;  // 304 is 3.4.
  int32_t string_embedded = 0;

  int32_t first_ractor = 0;
  int32_t first_thread = 0;   // From a ractor's link in the VM's list.
  int32_t thread_native = 0;  // If there is one, `thread_id` is in what it points to.
  int32_t thread_id = 0, thread_context = 0;
  int32_t frame_size = 0;

  int32_t iseq_body = 0;
  int32_t body_base_label = 0, body_path = 0, body_label = 0;
  int32_t body_first_line = 0;  // In 3.1 a Ruby integer.
  int32_t body_lines = 0, body_line_count = 0, body_line_index = 0;
  int32_t body_method = 0;  // The iseq that a block is written in.

  int32_t singleton_flag = 0;
  // Before 3.3 a class's name, and the object of a singleton class, are hidden among its variables.
  int32_t class_extension = 0, class_variables = 0, vm_shapes = 0;
  int32_t class_name = 0, class_attached = 0;

  // The same in all versions.
  static constexpr int32_t context_stack = 0, context_stack_words = 8, context_top_frame = 16;
  static constexpr uint16_t frame_pc = 0, frame_iseq = 16, frame_environment = 32;
  static constexpr int32_t environment_flags = 0, environment_entry = -16;
  static constexpr int32_t entry_class = 8, entry_id = 24;
  static constexpr int32_t body_type = 0, body_size = 4, body_instructions = 8;
};

// What it takes to read one build.
struct Build {
  Layout layout;
  LinkAddress vm_pointer{};
  image::CodeRange evaluator;
};

Result<Build> recognize_build(const RuntimeBinary& binary);

}  // namespace sonde::runtimes::ruby
