#include "tracepoints/formats.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "tracepoints/library.h"
#include "tracepoints/printer.h"

namespace sonde::tracepoints {
namespace {

Field field_from(const tep_format_field& field, ByteOrder order) {
  const auto has = [&](unsigned long flags) { return (field.flags & flags) != 0; };
  const auto variable = has(TEP_FIELD_IS_RELATIVE) ? Field::Storage::relative : Field::Storage::variable;
  return {.name = field.name,
          .offset = static_cast<uint32_t>(field.offset),
          .size = static_cast<uint32_t>(field.size),
          .element_size = field.elementsize,
          .place = has(TEP_FIELD_IS_DYNAMIC) ? variable : Field::Storage::fixed,
          .is_array = has(TEP_FIELD_IS_ARRAY),
          .is_text = has(TEP_FIELD_IS_STRING),
          .is_signed = has(TEP_FIELD_IS_SIGNED),
          .is_hex = has(TEP_FIELD_IS_POINTER) || (has(TEP_FIELD_IS_LONG) && !has(TEP_FIELD_IS_SIGNED)),
          .order = order};
}

std::map<uint64_t, Tracepoint> parse_tracepoints(const perfdata::TracingData& data) {
  const ByteOrder order = data.endian == std::endian::native ? ByteOrder::native : ByteOrder::swapped;
  std::map<uint64_t, Tracepoint> by_id;
  for (const perfdata::FormatFile& format : data.formats) {
    Library library(data);
    const tep_event* event = library.parse(format);
    if (!event) continue;
    Tracepoint tracepoint{.name = format.system + ":" + event->name, .format = format};
    for (const auto* field = event->format.fields; field; field = field->next) {
      tracepoint.fields.push_back(field_from(*field, order));
    }
    for (const auto* field = event->format.common_fields; field; field = field->next) {
      if (std::string_view(field->name) == "common_pid") tracepoint.task = field_from(*field, order);
    }
    if (auto limits = limits_for_printing(*event, tracepoint)) {
      tracepoint.has_safe_format = true;
      tracepoint.limits = std::move(*limits);
    }
    by_id.emplace(event->id, std::move(tracepoint));
  }
  return by_id;
}

// The library's parser crashes or spins on some damaged formats, so a copy of this process tries them first.
bool parser_survives(const perfdata::TracingData& data) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  const UniqueFd verdict(ends[0]);
  UniqueFd report(ends[1]);
  std::byte passed{};
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{0, 0};
    const rlimit seconds{3, 3};
    setrlimit(RLIMIT_CORE, &no_core);
    setrlimit(RLIMIT_CPU, &seconds);
    close(STDERR_FILENO);
    const Bytes blank(sample_reach);
    const auto tracepoints = parse_tracepoints(data);
    Printer printer(data);
    for (const auto& [id, tracepoint] : tracepoints) printer.text(tracepoint, blank);
    _exit(!write_fully(report.get(), {&passed, 1}));
  }
  report.reset();
  const bool survived = read_fully(verdict.get(), {&passed, 1}) == size_t{1};
  if (child > 0) waitpid(child, nullptr, 0);
  return survived;
}

}  // namespace

const Field* Tracepoint::field(std::string_view field_name) const {
  const auto found = std::ranges::find(fields, field_name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

Formats::Formats(ByteSpan feature, Notes& notes) {
  if (feature.empty()) return;
  auto data = perfdata::decode_tracing_data(feature);
  if (!data) {
    notes.warn(data.error());
    return;
  }
  machine_ = *std::move(data);
  if (!parser_survives(machine_)) {
    for (perfdata::FormatFile& format : machine_.formats)
      format.text = format.text.substr(0, format.text.find("print fmt:"));
    const bool has_fields = parser_survives(machine_);
    notes.warn({"cannot use the recording's tracepoint formats", "libtraceevent fails on one of them",
                has_fields ? "fields are shown as plain values" : "samples are shown without their fields"});
    if (!has_fields) return;
  }
  by_id_ = parse_tracepoints(machine_);
}

const Tracepoint* Formats::find(uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

}  // namespace sonde::tracepoints
