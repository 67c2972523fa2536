#include "profile/keys/trace_keys.h"

#include <fmt/format.h>

#include "base/tables/string_pool.h"
#include "base/text.h"

namespace sonde::profile {
namespace {

// Prints samples on any worker. A text's value is its pooled copy's address, and 0 stands for none.
class TraceTexts {
 public:
  TraceTexts(resolve::Recording& recording, Notes& notes)
      : recording_(recording),
        formats_(recording.metadata().features.bytes(perfdata::Feature::tracing_data), notes),
        workers_(recording.worker_count()) {}

  const tracepoints::Tracepoint* tracepoint_of(uint32_t event) const {
    const perfdata::Attr& attr = recording_.metadata().events[event].attr;
    return attr.type == perfdata::event_type::tracepoint ? formats_.find(attr.config) : nullptr;
  }

  uint64_t whole(const resolve::SampleView& seen) {
    const tracepoints::Tracepoint* tracepoint = tracepoint_of(seen.event);
    return tracepoint ? keep(printer_for(seen).text(*tracepoint, seen.sample.raw)) : 0;
  }

  uint64_t field(const resolve::SampleView& seen, size_t index) {
    PerWorker& state = workers_[seen.worker.index];
    if (std::exchange(state.moment, seen.worker.resolver.moment()) != seen.worker.resolver.moment() ||
        index >= state.fields.size()) {
      state.fields = printer_for(seen).field_texts(*tracepoint_of(seen.event), seen.sample.raw);
    }
    return keep(state.fields[index]);
  }

  uint64_t raw_field(const resolve::SampleView& seen, size_t index) {
    return keep(tracepoint_of(seen.event)->fields[index].plain_text(seen.sample.raw));
  }

  uint64_t all_raw_fields(const resolve::SampleView& seen) {
    const tracepoints::Tracepoint* tracepoint = tracepoint_of(seen.event);
    if (!tracepoint) return 0;
    std::string text;
    for (const tracepoints::Field& each : tracepoint->fields)
      text += fmt::format("{}{}={}", text.empty() ? "" : " ", each.name, each.plain_text(seen.sample.raw));
    return keep(text);
  }

  static Cell describe(uint64_t value) {
    return {0, value ? printable(*reinterpret_cast<const std::string*>(value)) : "N/A"};
  }

 private:
  struct PerWorker {
    std::optional<tracepoints::Printer> printer;
    resolve::Moment moment = resolve::end_of_time;
    std::vector<std::string> fields;  // Of the sample at that moment.
  };

  tracepoints::Printer& printer_for(const resolve::SampleView& seen) {
    std::optional<tracepoints::Printer>& printer = workers_[seen.worker.index].printer;
    if (!printer)
      printer.emplace(formats_.machine(), kernel_function_finder(seen.worker.resolver, recording_.frames()));
    return *printer;
  }

  uint64_t keep(std::string_view text) { return reinterpret_cast<uintptr_t>(texts_.intern(text)); }

  const resolve::Recording& recording_;
  tracepoints::Formats formats_;
  std::vector<PerWorker> workers_;
  StringPool texts_;
};

SortKey trace_field_key(const std::shared_ptr<TraceTexts>& texts, uint32_t event, size_t index, bool is_raw) {
  const tracepoints::Field& field = texts->tracepoint_of(event)->fields[index];
  const auto value = [texts, event, index, is_raw](const resolve::SampleView& seen) -> uint64_t {
    if (seen.event != event) return 0;
    return is_raw ? texts->raw_field(seen, index) : texts->field(seen, index);
  };
  return {.name = fmt::format("{}.{}{}", event, field.name, is_raw ? "/raw" : ""),
          .heading = printable(field.name),
          .min_width = std::min<size_t>(field.is_text ? field.size : 2 * size_t{field.size} + 2, 256),
          .aligns_right = true,
          .value = value,
          .describe = TraceTexts::describe,
          .event = event};
}

}  // namespace

Result<std::vector<SortKey>> make_trace_keys(bool by_field, const KeyOptions& options, resolve::Recording& recording,
                                             Notes& notes) {
  if (by_field) {
    std::vector<std::string> others;
    std::vector<SortKey> keys = make_field_keys("*", options, recording, notes, others);
    if (keys.empty()) return fail("cannot sort by trace_fields", "the recording has no tracepoint with fields");
    return keys;
  }
  const auto value = [texts = std::make_shared<TraceTexts>(recording, notes),
                      is_raw = options.raw_fields](const resolve::SampleView& seen) {
    return is_raw ? texts->all_raw_fields(seen) : texts->whole(seen);
  };
  return std::vector{SortKey{.name = "trace",
                             .heading = "Trace output",
                             .is_padded_at_end = false,
                             .value = value,
                             .describe = TraceTexts::describe}};
}

std::vector<SortKey> make_field_keys(std::string_view name, const KeyOptions& options, resolve::Recording& recording,
                                     Notes& notes, std::vector<std::string>& others) {
  constexpr std::string_view raw_mark = "/raw";
  const bool is_raw = options.raw_fields || name.ends_with(raw_mark);
  if (name.ends_with(raw_mark)) name.remove_suffix(raw_mark.size());
  const std::string_view of_event = name.find('.') == std::string_view::npos ? "" : take_until(name, '.');
  const auto texts = std::make_shared<TraceTexts>(recording, notes);
  std::vector<SortKey> keys;
  for (uint32_t event = 0; event < recording.metadata().events.size(); ++event) {
    const tracepoints::Tracepoint* tracepoint = texts->tracepoint_of(event);
    const bool fits = of_event.starts_with('%')
                          ? parse_unsigned(of_event.substr(1)) == event + 1
                          : lower_case(recording.metadata().events[event].name).find(of_event) != std::string::npos;
    for (size_t i = 0; tracepoint && fits && i < tracepoint->fields.size(); ++i) {
      if (name == "*" || equals_ignoring_case(name, tracepoint->fields[i].name)) {
        keys.push_back(trace_field_key(texts, event, i, is_raw));
      } else {
        others.push_back(printable(tracepoint->fields[i].name));
      }
    }
  }
  return keys;
}

tracepoints::KernelFunctionFinder kernel_function_finder(resolve::Resolver& resolver,
                                                         const resolve::FrameTable& frames) {
  return [&](uint64_t address) -> std::optional<tracepoints::KernelFunction> {
    const resolve::FrameId frame = resolver.frame_at(RuntimeAddress{address}, perfdata::CpuMode::kernel);
    const resolve::Function* function = frames.function(frame);
    if (!function || !function->has_name()) return std::nullopt;
    return tracepoints::KernelFunction{function->name(),
                                       address - (frames[frame].offset - function->identity().offset)};
  };
}

}  // namespace sonde::profile
