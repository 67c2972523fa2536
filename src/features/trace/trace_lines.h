// The lines of `trace`, in perf's layout.
#pragma once
#include "base/output.h"
#include "features/trace/call_text.h"
#include "features/trace/syscall_totals.h"
#include "profile/namespace_ids.h"
#include "tracepoints/printer.h"

namespace sonde::features {

struct TraceStyle {
  bool absolute_time = false;
  bool shows_times = true;
  bool shows_durations = true;
  bool shows_names = true;
  bool shows_cpus = false;
  ArgumentStyle arguments;
  bool uses_print_formats = false;  // A tracepoint's own, instead of its fields.
};

// Whose line it is, and of what time.
struct LineOwner {
  int32_t tid = 0;
  const std::string* name = nullptr;
  resolve::Moment moment;
  uint32_t cpu = perfdata::no_cpu;
};

struct SummaryStyle {
  enum class Unit { thread, total, cgroup };
  Unit unit = Unit::thread;
  bool counts_errnos = false;
  size_t max_calls = 0;  // In each table. 0 for all.
};

class TraceLines {
 public:
  enum class CallPart { whole, beginning, end };

  TraceLines(TraceStyle style, const tracepoints::SyscallTable& table, const tracepoints::Formats& formats,
             const profile::NamespaceIds& ids, const resolve::Machine& machine, const resolve::FrameTable& frames)
      : style_(style), table_(table), formats_(formats), ids_(ids), machine_(machine), frames_(frames) {}

  TextBuffer& text() { return out_; }
  // Times count from the first that this is given.
  void note_time(uint64_t time) {
    if (!origin_) origin_ = time;
  }

  void add_call(const LineOwner& owner, const TracedCall& call, const OpenFiles* files, CallPart part);
  // `tracepoint` is null for another kind of event.
  void add_event(const LineOwner& owner, std::string_view name, const tracepoints::Tracepoint* tracepoint,
                 ByteSpan raw);
  // For a tracepoint of syscalls:, whose arguments `call` holds.
  void add_call_event(const LineOwner& owner, std::string_view name, const TracedCall& call, const OpenFiles* files);
  void add_fault(const LineOwner& owner, bool is_major, const perfdata::Sample& sample, resolve::Resolver& resolver);
  void add_stack(std::span<const resolve::FrameId> stack, size_t max_lines);
  void add_loss(uint64_t count);

 private:
  void add_milliseconds(uint64_t nanoseconds, size_t width);
  void add_start(const LineOwner& owner, std::optional<uint64_t> time, std::optional<uint64_t> duration);
  void add_field(const LineOwner& owner, const tracepoints::Field& field, ByteSpan raw, bool is_of_call);
  const std::string& frame_lines(resolve::FrameId frame);

  TraceStyle style_;
  const tracepoints::SyscallTable& table_;
  const tracepoints::Formats& formats_;
  const profile::NamespaceIds& ids_;
  const resolve::Machine& machine_;
  const resolve::FrameTable& frames_;
  std::optional<tracepoints::Printer> printer_;
  std::optional<uint64_t> origin_;
  std::vector<std::string> frame_lines_;  // By frame id.
  TextBuffer out_;
};

void print_trace_summary(Output& out, std::vector<const ThreadTotals*> threads, const SummaryStyle& style);

}  // namespace sonde::features
