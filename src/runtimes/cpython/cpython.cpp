// CPython. Each thread has a list of frames, and each frame points to a code object, which has its name and lines.
#include <fmt/format.h>

#include "base/text.h"
#include "runtimes/cpython/line_table.h"
#include "runtimes/cpython/objects.h"

namespace sonde::runtimes::cpython {
namespace {

// What is copied of a frame. A freed code object's address is soon used again, so it is known by all of the first four.
enum Word : uint8_t { code_word, file_word, name_word, first_line_word, instruction_word, last_word };

constexpr uint64_t tag_bits = 3;

FrameWord word_holding(int32_t offset) { return {static_cast<uint16_t>(offset / 8 * 8)}; }

template <typename Field>
Field field_in(uint64_t word, int32_t offset) {
  return static_cast<Field>(word >> offset % 8 * 8);
}

class Python : public Interpreter {
 public:
  Python(const RuntimeProcess& process, Layout layout) : process_(process), layout_(std::move(layout)) {}

  FrameWalk walk() const override {
    const Layout& at = layout_;
    const auto of_code = [&](int32_t offset) { return FrameWord{word_holding(at.frame_code).offset, 1, offset}; };
    const int32_t last = at.frame_kind != 0 ? at.frame_kind : at.frame_globals;
    return {.root = process_.address_of("_PyRuntime").value_or(0),
            .from_root = {1, {at.first_interpreter}},
            .has_thread_list = 1,
            .next_group = {1, {at.next_interpreter}},
            .first_thread = {1, {at.first_thread}},
            .next_thread = {1, {at.next_thread}},
            .thread_id = {1, {at.thread_id}},
            .top_frame = at.cframe != 0 ? PointerPath{2, {at.cframe, at.top_frame}} : PointerPath{1, {at.top_frame}},
            .frame_size =
                static_cast<uint32_t>(word_holding(std::max({at.frame_caller, at.frame_instruction, last})).offset + 8),
            .caller_offset = static_cast<uint32_t>(at.frame_caller),
            .word_count = last_word + 1,
            .words = {word_holding(at.frame_code), of_code(at.code_file), of_code(at.code_name),
                      of_code(at.code_first_line), word_holding(at.frame_instruction), word_holding(last)},
            .has_second_key_word = 1};
  }

  std::optional<image::CodeRange> evaluator() const override {
    return process_.binary.find("_PyEval_EvalFrameDefault");
  }

  void name_frames(const CopiedFrames& copied, std::vector<ScriptFrame>& named) override {
    constexpr uint8_t owned_by_evaluator = 3;
    for (const CopiedFrame& frame : copied.frames) {
      const auto kind = field_in<uint8_t>(frame.words[last_word], layout_.frame_kind);
      // From 3.12 an evaluator starts with a frame that runs no code, among its own variables.
      if (layout_.minor_version >= 12 && kind >= owned_by_evaluator) {
        if (!named.empty() && !named.back().ends_group) named.back() = {named.back().address, true, frame.address};
        continue;
      }
      const Code& code = code_of(frame);
      if (code.is_hidden) continue;
      const bool is_first = layout_.minor_version < 11 || (layout_.minor_version == 11 && kind != 0);
      const uint64_t anchor = layout_.minor_version == 11 && named.empty() ? copied.top_slot : 0;
      named.push_back({code.place.address_of_line(line_of(frame, code)), is_first, anchor});
    }
  }

 private:
  using CodeKey = std::tuple<uint64_t, uint64_t, uint64_t, uint32_t>;
  struct Code {
    image::PlacedFunction place;
    LineTable lines;
    bool is_hidden = false;
  };

  // A function that is just being called stands before its first instruction.
  uint32_t line_of(const CopiedFrame& frame, const Code& code) const {
    const uint64_t word = frame.words[instruction_word];
    const int64_t offset =
        layout_.minor_version >= 11
            ? static_cast<int64_t>(word - (frame.words[code_word] & ~tag_bits) - layout_.code_instructions)
            : int64_t{field_in<int32_t>(word, layout_.frame_instruction)} * (layout_.minor_version == 10 ? 2 : 1);
    return offset < 0 ? code.place.first_line : code.lines.line_at(offset);
  }

  const Code& code_of(const CopiedFrame& frame) {
    constexpr size_t max_codes = 1 << 17;
    const CodeKey key{frame.words[code_word] & ~tag_bits, frame.words[file_word], frame.words[name_word],
                      static_cast<uint32_t>(frame.words[first_line_word])};
    if (const auto known = codes_.find(key); known != codes_.end()) return known->second;
    if (codes_.size() == max_codes) codes_.clear();
    if (std::optional<Code> code = read_code(key, frame)) return codes_[key] = *std::move(code);
    return unreadable_ = {{.start = raw(process_.functions.unreadable_function()) - 1}};
  }

  std::optional<Code> read_code(const CodeKey& key, const CopiedFrame& frame) {
    const auto [code, file, name, first_line] = key;
    std::optional<std::string> name_text = objects_.string(name), file_text = objects_.string(file);
    const std::optional<Bytes> lines = objects_.bytes(objects_.word(code, layout_.code_lines));
    // Last, so that all the rest was read while it lived.
    if (!name_text || !file_text || !lines || objects_.word(code, layout_.code_file) != file ||
        objects_.word(code, layout_.code_name) != name ||
        static_cast<uint32_t>(objects_.word(code, layout_.code_first_line)) != first_line || !objects_.is_code(code)) {
      return std::nullopt;
    }
    // From 3.13 such a frame stands outside __init__, to check what that returns.
    if (name == file && name_text == "__init__") return Code{.is_hidden = true};
    if (name_text->starts_with('<')) {
      *name_text += name_text == "<module>" ? fmt::format(" ({})", module_label(*file_text))
                                            : fmt::format(" ({}:{})", module_label(*file_text), first_line);
    } else if (layout_.minor_version < 11) {
      name_text = objects_.method_name(code, name, frame.words[last_word]).value_or(*name_text);
    }
    LineTable table(layout_.minor_version, first_line, *lines);
    return Code{process_.functions.add({*name_text, *file_text, first_line, table.last_line()}), std::move(table)};
  }

  // "app.py", or "flask/__init__.py".
  static std::string_view module_label(std::string_view path) {
    const std::string_view name = base_name(path);
    if (!name.starts_with("__") || name.size() == path.size()) return name;
    return path.substr(path.size() - name.size() - 1 - base_name(path.substr(0, path.size() - name.size() - 1)).size());
  }

  const RuntimeProcess& process_;
  Layout layout_;
  Objects objects_{process_.memory, layout_};
  absl::flat_hash_map<CodeKey, Code> codes_;
  Code unreadable_;
};

Result<Runtime> attach(const RuntimeProcess& process) {
  return std::make_unique<Python>(process, SONDE_TRY(find_layout(process.binary)));
}

}  // namespace
}  // namespace sonde::runtimes::cpython

const sonde::runtimes::RuntimeKind sonde::runtimes::cpython_runtime{.language = "python",
                                                                    .title = "Python",
                                                                    .library = "libpython",
                                                                    .symbol = "PyEval_EvalFrameEx",
                                                                    .is_interpreter = true,
                                                                    .attach = cpython::attach};
