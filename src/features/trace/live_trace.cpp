#include "features/trace/live_trace.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "capture/targets/processes.h"
#include "command/record_command.h"
#include "features/trace/syscall_capture.h"
#include "stream/batcher.h"

namespace sonde::features {
namespace {

// A loop of calls writes 200 MB a second, and a reader on a busy machine can be kept waiting for tens of milliseconds.
std::optional<size_t> ample_trace_ring(kernel::Kernel& kernel, const capture::Target& target, bool has_stacks) {
  constexpr size_t all_rings = 256 << 20, least = 1 << 20;
  if (!kernel.credentials().may_lock_memory) return std::nullopt;
  return std::clamp<size_t>(std::bit_floor(all_rings / target.cpus.size()), least, has_stacks ? 32 << 20 : 16 << 20);
}

class LiveTrace {
 public:
  LiveTrace(const TraceOptions& options, std::span<const std::string> command, Context& context)
      : options_(options), context_(context), run_(live_, command::host_of(context), command) {}

  Result<Exit> run(const OpenTraceOutput& open_output) {
    TraceChoice choice = SONDE_TRY(calls_.choose(options_.requests));
    if (options_.settings.sums_runtime) choice.events.push_back({"sched:sched_stat_runtime"});
    SONDE_TRY(prepare(choice));
    SONDE_TRY(run_.supervise());
    SONDE_TRY(run_.open());
    SONDE_TRY(resolve::EventSwitches::make(options_.input.recording.switches, run_.events()));
    out_ = SONDE_TRY(open_output());
    make_tracer(choice);
    done_ = SONDE_TRY(capture::make_event_fd());
    SONDE_TRY(run_.start(batcher_.emplace(run_.events(), std::bind_front(&LiveTrace::take, this))));
    SONDE_TRY(wait_for_end());
    SONDE_TRY(run_.stop());
    tracer_->finish();
    warn_of_losses();
    return run_.exit();
  }

 private:
  Result<> wait_for_end() {
    using Clock = capture::Supervisor::Clock;
    auto start =
        options_.delay_ms == 0 ? Clock::time_point::max() : Clock::now() + std::chrono::milliseconds(options_.delay_ms);
    for (std::array done{pollfd{done_.get(), POLLIN}}; SONDE_TRY(run_.wait(done, start)) && !done[0].revents;) {
      if (Clock::now() < start) continue;
      SONDE_TRY(run_.set_sampling(true));
      start = Clock::time_point::max();
    }
    return {};
  }

  Result<> prepare(const TraceChoice& choice) {
    const bool shows_lines = options_.settings.shows_lines;
    capture::SessionOptions& session = live_.session;
    if (shows_lines && options_.call_graph) session.sampling.call_graph = *options_.call_graph;
    const bool has_stacks = session.sampling.call_graph.mode != events::CallGraph::Mode::none;
    session.sampling.build_id_in_maps = live_.names_code = shows_lines && (has_stacks || !choice.events.empty());
    session.sampling.bpf_events = has_stacks;
    session.sampling.all_cgroups = options_.settings.summary.unit == SummaryStyle::Unit::cgroup;
    session.starts_paused = options_.delay_ms != 0;
    calls_.keeps_cpus = options_.settings.style.shows_cpus;
    live_.target = options_.target;
    SONDE_TRY(run_.prepare());
    session.ring_bytes =
        options_.ring_bytes ? options_.ring_bytes : ample_trace_ring(context_.kernel, run_.target(), has_stacks);
    calls_.kernel_frames = options_.settings.kernel_frames_of_calls;
    return calls_.request_events(session, choice,
                                 shows_lines ? SyscallCapture::Purpose::lines : SyscallCapture::Purpose::summary);
  }

  void make_tracer(const TraceChoice& choice) {
    resolve::RecordingOptions reading = options_.input.recording;
    reading.threads = 1;
    recording_ = run_.make_recording(reading);
    formats_ = {recording_->metadata().features.bytes(perfdata::Feature::tracing_data), context_.notes};

    TraceSettings settings = options_.settings;
    settings.calls = choice.calls;
    settings.hidden_tasks.insert(::getpid());
    settings.names_descriptors = settings.names_descriptors && run_.target().covers_whole_processes(context_.kernel);
    // After a delay, what is open now may be long gone.
    const bool names_descriptors = settings.names_descriptors && calls_.own_events() > 0 && options_.delay_ms == 0;
    tracer_.emplace(std::move(settings), roles(), calls_.table(), formats_, *recording_, *out_);
    if (names_descriptors) learn_open_files();
  }

  void learn_open_files() {
    for (const int pid : run_.target().processes(context_.kernel, run_.workload_pid())) {
      OpenFiles& files = tracer_->files_of(pid);
      for (const capture::OpenFile& file : capture::list_open_files(context_.kernel, pid)) {
        files.set(file.fd, file.name, file.closes_on_exec);
      }
    }
  }

  std::vector<EventRole> roles() const {
    using Kind = EventRole::Kind;
    std::vector<EventRole> roles = assign_roles(recording_->metadata().events, formats_);
    for (size_t i = 0; i < roles.size(); ++i) {
      EventRole& role = roles[i];
      if (role.kind == Kind::copy && !calls_.copies_arguments()) role = {};
      // What the user named is shown as it is, even if we opened it too.
      if (i >= calls_.own_events() && role.tracepoint) role = {Kind::other, true, role.tracepoint};
    }
    return roles;
  }

  Result<> take(const perfdata::Batch& batch) {
    if (tracer_->is_done()) return {};
    SONDE_TRY(recording_->take(batch, tracer_->pass()));
    constexpr uint64_t memory_of_the_dead = 1'000'000'000;
    if (const uint64_t now = batcher_->settled_time(); now > memory_of_the_dead)
      recording_->machine().forget_dead({now - memory_of_the_dead});
    std::ignore = out_->flush();  // The command reports a failure.
    if (tracer_->is_done()) ::eventfd_write(done_.get(), 1);
    return {};
  }

  void warn_of_losses() const {
    const uint64_t lost = tracer_->lost();
    if (lost == 0) return;
    context_.notes.warn(
        {capture::loss_text(lost, tracer_->samples(), "event"), "they came faster than they could be shown",
         "choose fewer with -e, enlarge the buffers with -m, write to a file with -o, or use 'sonde trace record'"});
  }

  const TraceOptions& options_;
  Context& context_;
  Output* out_ = nullptr;
  UniqueFd done_;
  // Each uses those before it.
  capture::LiveOptions live_;
  SyscallCapture& calls_ = SyscallCapture::add_to(live_, context_.kernel, context_.notes);
  std::unique_ptr<resolve::Recording> recording_;
  tracepoints::Formats formats_;
  std::optional<Tracer> tracer_;
  std::optional<stream::Batcher> batcher_;
  capture::LiveRun run_;
};

}  // namespace

Result<Exit> trace_live(const TraceOptions& options, std::span<const std::string> command,
                        const OpenTraceOutput& open_output, Context& context) {
  return LiveTrace(options, command, context).run(open_output);
}

}  // namespace sonde::features
