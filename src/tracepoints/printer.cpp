#include "tracepoints/printer.h"

#include <forward_list>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "base/lines.h"
#include "tracepoints/library.h"

namespace sonde::tracepoints {
namespace {

bool is_safe_to_print(const Tracepoint& tracepoint, ByteSpan raw) {
  const auto is_present = [&](const Field& field) { return field.bytes(raw).has_value(); };
  const auto is_kept = [&](const FieldLimit& limit) {
    const auto value = tracepoint.fields[limit.field].number(raw);
    return value && *value >= limit.least && *value <= limit.most;
  };
  return tracepoint.has_safe_format && raw.size() <= sample_reach &&
         std::ranges::all_of(tracepoint.fields, is_present) && std::ranges::all_of(tracepoint.limits, is_kept);
}

// Tabs and line ends, as they are or as escapes.
size_t count_layout_marks(std::string_view format) {
  size_t count = 0;
  for (size_t at = 0; at < format.size(); ++at) {
    const bool is_escape = format[at] == '\\' && at + 1 < format.size();
    at += is_escape;
    count += is_escape ? format[at] == 'n' || format[at] == 't' : format[at] == '\n' || format[at] == '\t';
  }
  return count;
}

// The kernel prints an array as {0x1,0x2}, and libtraceevent 1.7 as "1 2". While this lasts, each array that a format
// prints is replaced by its text.
class SpelledArrays {
 public:
  SpelledArrays(const tep_event& event, const Tracepoint& tracepoint, ByteSpan raw) {
    for (tep_print_arg* arg = event.print_fmt.args; arg; arg = arg->next) {
      auto text = arg->type == TEP_PRINT_INT_ARRAY ? spell(arg->int_array, tracepoint, raw) : std::nullopt;
      if (!text) continue;
      replaced_.push_front({arg, *arg, *std::move(text)});
      arg->type = TEP_PRINT_ATOM;
      arg->atom.atom = replaced_.front().text.data();
    }
  }
  SpelledArrays(const SpelledArrays&) = delete;
  SpelledArrays& operator=(const SpelledArrays&) = delete;
  ~SpelledArrays() {
    for (const Replaced& each : replaced_) *each.place = each.original;
  }

 private:
  struct Replaced {
    tep_print_arg* place;
    tep_print_arg original;
    std::string text;
  };

  // A count that is computed is taken to be that of the whole array.
  static std::optional<std::string> spell(const tep_print_arg_int_array& array, const Tracepoint& tracepoint,
                                          ByteSpan raw) {
    const auto field_of = [&](const tep_print_arg& arg) {
      const bool is_dynamic = arg.type == TEP_PRINT_DYNAMIC_ARRAY && arg.dynarray.field;
      const char* name = is_dynamic ? arg.dynarray.field->name : arg.type == TEP_PRINT_FIELD ? arg.field.name : nullptr;
      return name ? tracepoint.field(name) : nullptr;
    };
    const auto value_of = [&](const tep_print_arg& arg) {
      if (arg.type == TEP_PRINT_ATOM && arg.atom.atom) return parse_unsigned(arg.atom.atom);
      return field_of(arg) ? field_of(arg)->number(raw) : std::nullopt;
    };
    const Field* field = field_of(*array.field);
    const uint64_t size = value_of(*array.el_size).value_or(0), count = value_of(*array.count).value_or(UINT64_MAX);
    if (!field || size == 0 || size > sizeof(uint64_t)) return std::nullopt;
    const ByteSpan bytes = field->bytes(raw).value_or(ByteSpan());
    Field item{.size = static_cast<uint32_t>(size), .order = field->order};
    std::string text = "{";
    for (uint64_t i = 0; i < std::min(count, bytes.size() / size); ++i, item.offset += item.size)
      text += fmt::format("{}{:#x}", i ? "," : "", item.number(bytes).value_or(0));
    return text + "}";
  }

  std::forward_list<Replaced> replaced_;
};

// Each line is: 0xADDRESS : "text"
void register_constant_strings(tep_handle* handle, std::string_view printk_formats) {
  for (LineReader lines(printk_formats); auto line = lines.next();) {
    const auto address = parse_hex(trim(take_until(*line, ':')));
    const std::string quoted(trim(*line));
    if (address && quoted.size() > 4) tep_register_print_string(handle, quoted.c_str(), *address);
  }
}

}  // namespace

class Printer::State {
 public:
  State(const perfdata::TracingData& machine, KernelFunctionFinder find_function)
      : library_(machine), find_function_(std::move(find_function)) {
    trace_seq_init(&sequence_);
    register_constant_strings(library_.handle(), machine.printk_formats);
    if (find_function_) tep_set_function_resolver(library_.handle(), name_function, this);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { trace_seq_destroy(&sequence_); }

  std::string_view text(const Tracepoint& tracepoint, ByteSpan raw, bool keeps_layout) {
    const tep_event* event = is_safe_to_print(tracepoint, raw) ? parsed(tracepoint) : nullptr;
    if (!event || !print(*event, tracepoint, raw)) return plain_fields(tracepoint, raw);
    std::string_view text(sequence_.buffer, sequence_.len);
    const size_t controls = std::ranges::count_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; });
    if (controls == 0) return text;
    const auto layout = static_cast<size_t>(std::ranges::count_if(text, [](char c) { return c == '\n' || c == '\t'; }));
    if (keeps_layout && controls == layout && layout == count_layout_marks(event->print_fmt.format)) return text;
    if (text.ends_with('\n')) text.remove_suffix(1);
    return text_ = printable(text);
  }

 private:
  // The furthest that a checked format reads: an offset, a relative offset, then a count of the largest elements.
  static constexpr size_t padded_size = size_t{sample_reach} * (2 + 64 + 1);

  const tep_event* parsed(const Tracepoint& tracepoint) {
    const auto [place, is_new] = events_.try_emplace(&tracepoint);
    if (is_new) place->second = library_.parse(tracepoint.format);
    return place->second;
  }

  bool print(const tep_event& event, const Tracepoint& tracepoint, ByteSpan raw) {
    if (!padded_) return false;
    std::ranges::copy(raw, padded_.get());
    tep_record record{.size = static_cast<int>(raw.size()), .data = padded_.get()};
    // The library chooses the format by the sample's first field, which in a damaged sample names one unchecked.
    const bool is_own = tep_find_event_by_record(library_.handle(), &record) == &event;
    trace_seq_reset(&sequence_);
    if (is_own) {
      const SpelledArrays arrays(event, tracepoint, raw);
      tep_print_event(library_.handle(), &sequence_, &record, "%s", TEP_PRINT_INFO);
    }
    std::fill_n(padded_.get(), raw.size(), std::byte{});
    return is_own && sequence_.state == TRACE_SEQ__GOOD;
  }

  std::string_view plain_fields(const Tracepoint& tracepoint, ByteSpan raw) {
    text_.clear();
    for (const Field& field : tracepoint.fields) {
      text_.append(text_.empty() ? "" : " ").append(printable(field.name)).append("=").append(field.plain_text(raw));
    }
    return text_;
  }

  static char* name_function(void* self, unsigned long long* address, char** module) {
    auto& state = *static_cast<State*>(self);
    state.function_ = state.find_function_(*address);
    if (!state.function_) return nullptr;
    *address = state.function_->start;
    *module = nullptr;
    return state.function_->name.data();
  }

  Library library_;
  KernelFunctionFinder find_function_;
  std::optional<KernelFunction> function_;
  absl::flat_hash_map<const Tracepoint*, const tep_event*> events_;
  // From calloc, so that the pages which no sample reaches are never touched.
  std::unique_ptr<std::byte, void (*)(void*)> padded_{static_cast<std::byte*>(calloc(padded_size, 1)), free};
  trace_seq sequence_{};
  std::string text_;
};

Printer::Printer(const perfdata::TracingData& machine, KernelFunctionFinder find_function)
    : state_(std::make_unique<State>(machine, std::move(find_function))) {}
Printer::Printer(Printer&&) noexcept = default;
Printer::~Printer() = default;

std::string_view Printer::text(const Tracepoint& tracepoint, ByteSpan raw) {
  return state_->text(tracepoint, raw, false);
}

std::string_view Printer::laid_out_text(const Tracepoint& tracepoint, ByteSpan raw) {
  return state_->text(tracepoint, raw, true);
}

std::vector<std::string> Printer::field_texts(const Tracepoint& tracepoint, ByteSpan raw) {
  const std::vector<std::string_view> words = split_list(text(tracepoint, raw), ' ');
  std::vector<std::string> texts;
  for (const Field& field : tracepoint.fields) {
    const std::string label = field.name + "=";
    const auto word = std::ranges::find_if(words, [&](std::string_view word) { return word.starts_with(label); });
    const bool is_worded = word != words.end() && !field.is_text && !field.is_array;
    texts.push_back(is_worded ? std::string(word->substr(label.size())) : field.plain_text(raw));
  }
  return texts;
}

}  // namespace sonde::tracepoints
