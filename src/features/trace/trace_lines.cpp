#include "features/trace/trace_lines.h"

#include <sys/mman.h>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {
namespace {

constexpr size_t call_column_width = 69;
constexpr size_t beginning_column_width = 66;
constexpr size_t longest_shown_name = 14;
constexpr size_t stack_indent = 39;

}  // namespace

void TraceLines::add_milliseconds(uint64_t nanoseconds, size_t width) {
  const uint64_t microseconds = (nanoseconds + 500) / 1000;
  out_.add_decimal(microseconds / 1000, width - 4);
  out_.add('.');
  out_.add_decimal(microseconds % 1000, 3, '0');
}

void TraceLines::add_start(const LineOwner& owner, std::optional<uint64_t> time, std::optional<uint64_t> duration) {
  if (style_.shows_times) {
    if (time) add_milliseconds(*time - (style_.absolute_time ? 0 : std::min(*time, origin_.value_or(0))), 10);
    out_.add(time ? " " : "         ? ");
  }
  if (style_.shows_cpus && owner.cpu != perfdata::no_cpu) {
    out_.add('[');
    out_.add_decimal(owner.cpu, 3, '0');
    out_.add("] ");
  }
  if (style_.shows_durations) {
    out_.add('(');
    if (duration) add_milliseconds(*duration, 6);
    out_.add(duration ? " ms): " : "         ): ");
  }
  if (style_.shows_names) {
    add_escaped(out_, std::string_view(*owner.name).substr(0, longest_shown_name));
    out_.add('/');
  }
  out_.add_decimal(owner.tid);
  out_.add(' ');
}

void TraceLines::add_call(const LineOwner& owner, const TracedCall& call, const OpenFiles* files, CallPart part) {
  add_start(owner, call.has_entry ? std::optional(call.entry_time) : std::nullopt, call.duration());
  const CallText text{out_, call, table_, files, machine_, owner.moment};
  const size_t start = out_.size();
  if (part == CallPart::end) out_.add(" ... [continued]: ");
  text.add_name();
  out_.add('(');
  if (part != CallPart::end) text.add_arguments(style_.arguments);
  out_.add(part == CallPart::end ? "))" : ")");
  if (part == CallPart::beginning) {
    out_.add_filler(out_.size() - start, beginning_column_width);
    return out_.add(" ...\n");
  }
  out_.add_filler(out_.size() - start, call_column_width);
  out_.add(" = ");
  text.add_result();
  out_.add('\n');
}

void TraceLines::add_event(const LineOwner& owner, std::string_view name, const tracepoints::Tracepoint* tracepoint,
                           ByteSpan raw) {
  add_start(owner, owner.moment.time, std::nullopt);
  add_escaped(out_, name);
  out_.add('(');
  if (tracepoint && style_.uses_print_formats) {
    if (!printer_) printer_.emplace(formats_.machine());
    out_.add(printer_->text(*tracepoint, raw));
  } else if (tracepoint) {
    for (const tracepoints::Field& field : tracepoint->fields) {
      if (&field != &tracepoint->fields.front()) out_.add(", ");
      add_escaped(out_, field.name);
      out_.add(": ");
      add_field(owner, field, raw, tracepoint->name.starts_with("syscalls:"));
    }
  }
  out_.add(")\n");
}

void TraceLines::add_call_event(const LineOwner& owner, std::string_view name, const TracedCall& call,
                                const OpenFiles* files) {
  add_start(owner, owner.moment.time, std::nullopt);
  add_escaped(out_, name);
  out_.add('(');
  CallText{out_, call, table_, files, machine_, owner.moment}.add_arguments(style_.arguments);
  out_.add(")\n");
}

void TraceLines::add_field(const LineOwner& owner, const tracepoints::Field& field, ByteSpan raw, bool is_of_call) {
  const auto bytes = field.bytes(raw);
  if (bytes && field.is_text) return add_quoted(out_, text_until_nul(*bytes));
  const auto number = field.number(raw);
  if (!number || field.is_array) return out_.add(field.plain_text(raw));
  if (field.is_hex) return out_.add_hex(*number);
  if (!field.is_signed) return out_.add_decimal(*number);
  const int64_t value = field.with_sign(*number);
  const bool is_task = field.name == "pid" || field.name.ends_with("_pid");
  if (!is_task || value <= 0 || value > INT32_MAX) return out_.add_decimal(value);
  // The arguments of system calls are as the caller gave them, and all other ids are the machine's.
  const auto own = is_of_call ? std::optional(static_cast<int32_t>(value))
                              : ids_.own_id(static_cast<int32_t>(value), owner.moment.time);
  out_.add_decimal(value);
  if (own) add_task_name(out_, *own, machine_, owner.moment);
}

void TraceLines::add_fault(const LineOwner& owner, bool is_major, const perfdata::Sample& sample,
                           resolve::Resolver& resolver) {
  add_start(owner, sample.time, 0);
  out_.add(is_major ? "majfault [" : "minfault [");
  const resolve::FrameId frame = resolver.sampled_frame(sample);
  if (const resolve::Function* function = frames_.function(frame); function && function->has_name()) {
    out_.add(function->name());
    out_.add('+');
    out_.add_hex(frames_[frame].offset - function->identity().offset);
  } else {
    out_.add_hex(frames_[frame].dso ? raw(frames_[frame].offset) : sample.ip);
  }
  out_.add("] => ");
  const RuntimeAddress address{sample.addr};
  const resolve::Mapping* mapping = resolver.mapping_at(address, perfdata::CpuMode::user);
  if (mapping && mapping->dso) {
    add_escaped(out_, mapping->dso->path());
    out_.add('@');
  }
  const bool is_in_file = mapping && mapping->dso && mapping->dso->kind() == resolve::Dso::Kind::file;
  out_.add_hex(is_in_file ? raw(mapping->file_offset(address)) : sample.addr);
  out_.add(!mapping ? " (?" : mapping->protection & PROT_EXEC ? " (x" : " (d");
  out_.add(sample.cpu_mode() == perfdata::CpuMode::kernel ? "k)\n" : ".)\n");
}

const std::string& TraceLines::frame_lines(resolve::FrameId frame) {
  const auto index = static_cast<size_t>(frame);
  if (index >= frame_lines_.size()) frame_lines_.resize(frames_.size());
  std::string& lines = frame_lines_[index];
  if (!lines.empty()) return lines;
  const resolve::FrameKey& key = frames_[frame];
  const std::string file = key.dso ? printable(key.dso->path()) : "[unknown]";
  const auto add_line = [&](const resolve::Function* function) {
    lines.append(stack_indent, ' ');
    lines += function && function->has_name() ? function->name() : fmt::format("[{:#x}]", raw(key.offset));
    if (!frames_.is_truncation(frame))
      lines += fmt::format(" ({})", function && function->is_inlined() ? "inlined" : file);
    lines += '\n';
  };
  // The kernel's debug info takes seconds to find and index.
  if (key.dso && key.dso->in_kernel()) {
    add_line(frames_.function(frame));
  } else {
    for (const resolve::Site& site : frames_.sites(frame)) add_line(site.function);
  }
  return lines;
}

void TraceLines::add_stack(std::span<const resolve::FrameId> stack, size_t max_lines) {
  for (const resolve::FrameId frame : stack) {
    for (std::string_view rest = frame_lines(frame); !rest.empty(); --max_lines) {
      if (max_lines == 0) return;
      out_.add(take_until(rest, '\n'));
      out_.add('\n');
    }
  }
}

void TraceLines::add_loss(uint64_t count) {
  out_.add("LOST ");
  out_.add_decimal(count);
  out_.add(" events!\n");
}

}  // namespace sonde::features
