#include "tracepoints/printer.h"

#include <absl/container/flat_hash_map.h>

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

  std::string_view text(const Tracepoint& tracepoint, ByteSpan raw) {
    const tep_event* event = is_safe_to_print(tracepoint, raw) ? parsed(tracepoint) : nullptr;
    if (!event || !print(*event, raw)) return plain_fields(tracepoint, raw);
    std::string_view text(sequence_.buffer, sequence_.len);
    if (text.ends_with('\n')) text.remove_suffix(1);
    if (std::ranges::none_of(text, [](unsigned char c) { return c < ' ' || c == 0x7f; })) return text;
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

  bool print(const tep_event& event, ByteSpan raw) {
    if (!padded_) return false;
    std::ranges::copy(raw, padded_.get());
    tep_record record{.size = static_cast<int>(raw.size()), .data = padded_.get()};
    // The library chooses the format by the sample's first field, which in a damaged sample names one unchecked.
    const bool is_own = tep_find_event_by_record(library_.handle(), &record) == &event;
    trace_seq_reset(&sequence_);
    if (is_own) tep_print_event(library_.handle(), &sequence_, &record, "%s", TEP_PRINT_INFO);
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

std::string_view Printer::text(const Tracepoint& tracepoint, ByteSpan raw) { return state_->text(tracepoint, raw); }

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
