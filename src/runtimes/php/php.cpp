// PHP's own implementation, the Zend engine. A process has one list of frames, and each points to a function.
#include <elf.h>

#include "runtimes/php/function.h"

namespace sonde::runtimes::php {
namespace {

// What is copied of a frame.
enum Word : uint8_t { name_word, lines_word, file_word, function_word, line_word, flags_word };

class Php : public Interpreter {
 public:
  Php(const RuntimeProcess& process, const Layout& layout) : process_(process), layout_(layout) {}

  FrameWalk walk() const override {
    constexpr uint32_t r15 = 0, x28 = 28;
    const Layout& at = layout_;
    const auto hash_of = [&](int32_t string) { return FrameWord{at.frame_function, 2, string, Layout::string_hash}; };
    return {.root = process_.address_of("executor_globals").value_or(0),
            .top_frame = {1, {at.top_frame}},
            .frame_size = std::max({at.frame_opcode, at.frame_function, at.frame_flags, at.frame_caller}) + 8U,
            .caller_offset = at.frame_caller,
            .word_count = flags_word + 1,
            .words = {hash_of(at.function_name),
                      {at.frame_function, 1, at.function_lines},
                      hash_of(at.function_file),
                      {at.frame_function},
                      {at.frame_opcode, 1, at.opcode_line},
                      {at.frame_flags}},
            .saved_register = process_.binary.file().machine() == EM_AARCH64 ? x28 : r15,
            .has_second_key_word = 1};
  }

  std::optional<image::CodeRange> evaluator() const override { return process_.binary.find("execute_ex"); }

  void name_frames(const CopiedFrames& copied, std::vector<ScriptFrame>& named) override {
    constexpr size_t max_functions = 1 << 17;
    if (functions_.size() >= max_functions) functions_.clear();
    const size_t first = named.size();
    bool is_on_own_stack = true;
    for (const CopiedFrame& frame : copied.frames) {
      // PHP links in frames without a function, as for a generator that delegates.
      if (frame.words[function_word] == 0) continue;
      const FunctionKey key{frame.words[function_word], frame.words[name_word], frame.words[file_word],
                            frame.words[lines_word]};
      Known* function = find(key);
      // One marker is the first frame of a fiber. The frames of whatever resumed it follow, without their evaluators.
      if (function && function->is_marker) {
        is_on_own_stack &= named.size() == first;
        continue;
      }
      const bool is_internal = function && function->is_internal;
      const bool starts_evaluator = !is_internal && (frame.words[flags_word] & layout_.first_of_evaluator_flag) != 0;
      if (!is_on_own_stack) named.back().ends_group = false;
      auto line = static_cast<uint32_t>(frame.words[line_word]);
      if (function && !is_internal && named.size() == first)
        line = running_line(*function, key, copied.saved_register).value_or(line);
      named.push_back({function ? function->place.address_of_line(line) : process_.functions.unreadable_function(),
                       starts_evaluator});
    }
  }

 private:
  struct Known {
    image::PlacedFunction place;
    bool is_internal = false, is_marker = false;
    uint64_t opcodes = 0;  // Where they were when last looked for.
    uint32_t opcode_count = 0;
  };

  Known* find(const FunctionKey& key) {
    for (const FunctionKey& form : {key.at_any_address(), key.of_internal(), key}) {
      if (const auto known = functions_.find(form); known != functions_.end()) return &known->second;
    }
    std::optional<Function> function = read_function(process_.memory, layout_, key);
    if (!function) return nullptr;
    Known& known = functions_[function->key];
    known = {.is_internal = function->is_internal,
             .is_marker = function->described.name.empty(),
             .opcodes = function->opcodes,
             .opcode_count = function->opcode_count};
    if (!known.is_marker) known.place = process_.functions.add(std::move(function->described));
    return &known;
  }

  // The evaluator keeps its place in a register, and stores it in the frame only before what may call or throw. Other
  // code uses the register as it likes.
  std::optional<uint32_t> running_line(Known& function, const FunctionKey& key, uint64_t opcode) const {
    const auto is_own = [&] {
      const uint64_t offset = opcode - function.opcodes;
      return offset % layout_.opcode_size == 0 && offset / layout_.opcode_size < function.opcode_count;
    };
    if (!is_own()) function.opcodes = process_.memory.read(key.address + layout_.function_opcodes).value_or(0);
    const auto line = is_own() ? process_.memory.read<uint32_t>(opcode + layout_.opcode_line) : std::nullopt;
    return line && *line - function.place.first_line < function.place.line_count ? line : std::nullopt;
  }

  const RuntimeProcess& process_;
  Layout layout_;
  absl::flat_hash_map<FunctionKey, Known> functions_;
};

Result<Runtime> attach(const RuntimeProcess& process) {
  return std::make_unique<Php>(process, SONDE_TRY(find_layout(process.binary)));
}

}  // namespace
}  // namespace sonde::runtimes::php

const sonde::runtimes::RuntimeKind sonde::runtimes::php_runtime{.language = "php",
                                                                .title = "PHP",
                                                                .library = "libphp",
                                                                .symbol = "php_request_startup",
                                                                .is_interpreter = true,
                                                                .attach = php::attach};
