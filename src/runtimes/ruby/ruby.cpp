// Ruby's own implementation, MRI. Each fiber has an array of frames. A frame points to its code, unless the method is
// written in C, and to an environment, which has the frame's flags and the method's entry in its class.
#include <ranges>

#include <fmt/format.h>

#include "base/text.h"
#include "runtimes/ruby/code.h"

namespace sonde::runtimes::ruby {
namespace {

// What is copied of a frame. A freed body's address is soon used again, so it is known together with its path.
enum Word : uint8_t { body_word, path_word, pc_word, flags_word, class_word, id_word };

constexpr uint64_t kind_mask = 0x7fff0001;
constexpr uint64_t method_frame = 0x11110001, c_method_frame = 0x55550001;
constexpr uint64_t c_block_frame = 0x66660001, dummy_frame = 0x79990001;
constexpr uint64_t first_of_evaluator_flag = 0x20, block_as_method_flag = 0x40;

class Ruby : public Interpreter {
 public:
  Ruby(const RuntimeProcess& process, const Build& build) : process_(process), build_(build) {}

  // The head of either list looks like one more item, which matches no thread.
  FrameWalk walk() const override {
    const Layout& at = build_.layout;
    const auto of_context = [&](int32_t offset) { return PointerPath{2, {at.thread_context, offset}}; };
    const auto of_entry = [](int32_t offset) {
      return FrameWord{Layout::frame_environment, 2, Layout::environment_entry, offset};
    };
    return {.root = raw(build_.vm_pointer) + process_.load_bias,
            .from_root = {2, {0, at.first_ractor}},
            .has_thread_list = 1,
            .next_group = {1, {0}},
            .first_thread = {1, {at.first_thread}},
            .next_thread = {1, {0}},
            .thread_id = at.thread_native != 0 ? PointerPath{2, {at.thread_native, at.thread_id}}
                                               : PointerPath{1, {at.thread_id}},
            .top_frame = of_context(Layout::context_top_frame),
            .frame_size = Layout::frame_environment + 8,
            .stride = static_cast<uint32_t>(at.frame_size),
            .array_start = of_context(Layout::context_stack),
            .array_words = of_context(Layout::context_stack_words),
            .word_count = id_word + 1,
            .words = {{Layout::frame_iseq, 1, at.iseq_body},
                      {Layout::frame_iseq, 2, at.iseq_body, at.body_path},
                      {Layout::frame_pc},
                      {Layout::frame_environment, 1, Layout::environment_flags},
                      of_entry(Layout::entry_class),
                      of_entry(Layout::entry_id)},
            .has_second_key_word = 1};
  }

  std::optional<image::CodeRange> evaluator() const override { return build_.evaluator; }
  bool jit_only_pushes() const override { return true; }

  void name_frames(const CopiedFrames& copied, std::vector<ScriptFrame>& named) override {
    forget_if_full();
    words_read_ = 0;
    const auto first = std::ssize(named);
    bool is_in_evaluator = copied.is_cut;
    // From the outside in, as a block learns its class from the frame of its method.
    for (const CopiedFrame& frame : copied.frames | std::views::reverse) {
      const uint64_t flags = frame.words[flags_word], kind = flags & kind_mask;
      if (kind == c_block_frame || kind == dummy_frame) continue;
      if (kind == c_method_frame) {
        named.push_back({address_of_c_method({frame.words[class_word], frame.words[id_word]})});
        continue;
      }
      const auto [address, has_instructions] = place_code(frame);
      // An extension that is being loaded has a frame with the flag, but no evaluator. Neither have the C methods with
      // which an enumerator's fiber starts, so they join the first group.
      const bool starts_evaluator = (flags & first_of_evaluator_flag) != 0 && has_instructions;
      named.push_back({address, starts_evaluator && is_in_evaluator});
      is_in_evaluator |= starts_evaluator;
    }
    if (std::ssize(named) > first) named[first].ends_group = !copied.is_cut;
    std::reverse(named.begin() + first, named.end());
  }

 private:
  // A class, and the name by which its method was called. Once a method has set a variable such as $~, a holder of
  // those stands in the place of its entry. This is then the entry and 0, as the second word that is copied varies.
  using Method = std::pair<uint64_t, uint64_t>;
  using CodeKey = std::pair<uint64_t, uint64_t>;
  struct KnownCode {
    Code code;
    absl::flat_hash_map<Method, image::PlacedFunction> places;  // Several classes can share it.
    Method last_method;
  };
  struct Placed {
    RuntimeAddress address{};
    bool has_instructions = true;
  };

  void forget_if_full() {
    constexpr size_t max_bytes = 64 << 20;
    if (remembered_bytes_ < max_bytes) return;
    codes_.clear();
    c_methods_.clear();
    remembered_bytes_ = 0;
  }

  RuntimeAddress address_of_c_method(Method method) {
    if (const auto known = c_methods_.find(method); known != c_methods_.end()) return known->second;
    const std::optional<std::string> name = objects_.name_of_id(method.second);
    if (!name) return process_.functions.unreadable_function();
    remembered_bytes_ += sizeof(decltype(c_methods_)::value_type);
    return c_methods_[method] =
               process_.functions.add({objects_.qualifier(method.first) + *name}).address_without_line();
  }

  Placed place_code(const CopiedFrame& frame) {
    const CodeKey key{frame.words[body_word], frame.words[path_word]};
    const uint64_t pc = frame.words[pc_word];
    const auto found = codes_.find(key);
    KnownCode* known = found == codes_.end() ? nullptr : &found->second;
    // Code that YJIT has made leaves another frame's counter in place until it needs its own.
    const bool is_current = known && (known->code.holds(pc) ||
                                      objects_.word(key.first, Layout::body_instructions) == known->code.instructions);
    const image::PlacedFunction* place = is_current ? known_place(*known, method_of(frame, known->code)) : nullptr;
    if (!place) {
      known = read_code(key);
      if (!known) return {process_.functions.unreadable_function()};
      place = add_place(*known, method_of(frame, known->code), (frame.words[flags_word] & block_as_method_flag) != 0);
    }
    return {place->address_of_line(known->code.line_at(pc)), known->code.size != 0};
  }

  Method method_of(const CopiedFrame& frame, const Code& code) const {
    const uint64_t flags = frame.words[flags_word];
    if ((flags & kind_mask) == method_frame || (flags & block_as_method_flag) != 0)
      return {frame.words[class_word], frame.words[id_word]};
    const auto around = codes_.find(CodeKey{code.method_body, code.method_path});
    return around == codes_.end() || around->second.code.type != Code::Type::method ? Method()
                                                                                    : around->second.last_method;
  }

  static const image::PlacedFunction* known_place(KnownCode& known, Method method) {
    auto place = known.places.find(method);
    if (place == known.places.end()) place = known.places.find(Method{method.first, 0});
    if (place == known.places.end()) return nullptr;
    known.last_method = place->first;
    return &place->second;
  }

  KnownCode* read_code(const CodeKey& key) {
    // Each of a sample's frames could claim megabytes of code.
    if (words_read_ > Code::max_size) return nullptr;
    std::optional<Code> code = Code::read(process_.memory, objects_, build_.layout, key.first, key.second);
    if (!code) return nullptr;
    words_read_ += code->size;
    KnownCode& known = codes_[key];
    if (known.code == *code) return &known;
    remembered_bytes_ +=
        sizeof known + code->rows.size() * sizeof(Code::Row) + code->file.size() + 2 * code->label.size();
    return &(known = {*std::move(code)});
  }

  const image::PlacedFunction* add_place(KnownCode& known, Method method, bool is_block_as_method) {
    const Code& code = known.code;
    const bool is_entry = objects_.is_method_entry(method.first);
    const std::string qualifier =
        objects_.qualifier(is_entry ? objects_.word(method.first, Layout::entry_class) : method.first);
    const std::optional<std::string> defined_as =
        is_block_as_method ? objects_.name_of_id(method.second) : std::nullopt;
    const std::string name = defined_as ? qualifier + *defined_as : name_of(code, qualifier);
    known.last_method = {method.first, is_entry ? 0 : method.second};
    remembered_bytes_ += sizeof(decltype(known.places)::value_type);
    return &(known.places[known.last_method] =
                 process_.functions.add({name, code.file, code.first_line, code.last_line}));
  }

  // As in the backtraces of Ruby 3.4, but code outside methods also says where it is.
  static std::string name_of(const Code& code, std::string_view qualifier) {
    const std::string_view file = base_name(code.file);
    if (code.type == Code::Type::top || code.type == Code::Type::main) return fmt::format("{} ({})", code.label, file);
    if (code.type == Code::Type::eval) return "eval in " + code.label;
    if (code.type == Code::Type::class_body || !code.label.ends_with(code.base_label)) return code.label;
    if (code.base_label.starts_with('<') && code.base_label.size() > std::size("<=>"))
      return fmt::format("{} ({}:{})", code.label, file, code.first_line);
    return std::string(code.label).insert(code.label.size() - code.base_label.size(), qualifier);
  }

  const RuntimeProcess& process_;
  Build build_;
  Objects objects_{process_, build_};
  absl::flat_hash_map<CodeKey, KnownCode> codes_;
  absl::flat_hash_map<Method, RuntimeAddress> c_methods_;
  size_t remembered_bytes_ = 0;
  size_t words_read_ = 0;  // For this sample.
};

Result<Runtime> attach(const RuntimeProcess& process) {
  return std::make_unique<Ruby>(process, SONDE_TRY(recognize_build(process.binary)));
}

}  // namespace
}  // namespace sonde::runtimes::ruby

const sonde::runtimes::RuntimeKind sonde::runtimes::ruby_runtime{.language = "ruby",
                                                                 .title = "Ruby",
                                                                 .library = "libruby",
                                                                 .symbol = "ruby_api_version",
                                                                 .is_interpreter = true,
                                                                 .attach = ruby::attach};
