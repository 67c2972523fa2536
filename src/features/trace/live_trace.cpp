#include "features/trace/live_trace.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "capture/binaries/keeping_stage.h"
#include "capture/targets/processes.h"
#include "capture/targets/workload.h"
#include "command/recording/opening_features.h"
#include "command/recording_notes.h"
#include "features/trace/syscall_capture.h"
#include "stream/live_input.h"

namespace sonde::features {
namespace {

// A loop of calls writes 200 MB a second, and a reader on a busy machine can be kept waiting for tens of milliseconds.
std::optional<size_t> ample_trace_ring(kernel::Kernel& kernel, const capture::Target& target, bool has_stacks) {
  constexpr size_t all_rings = 256 << 20, least = 1 << 20;
  if (!kernel.credentials().may_lock_memory) return std::nullopt;
  return std::clamp<size_t>(std::bit_floor(all_rings / target.cpus.size()), least, has_stacks ? 32 << 20 : 16 << 20);
}

class LiveTrace : private stream::RecordSink {
 public:
  LiveTrace(const TraceOptions& options, Context& context)
      : options_(options), context_(context), calls_(context.kernel, context.notes) {}

  Result<Exit> run(std::span<const std::string> command, const OpenTraceOutput& open_output) {
    const TraceChoice choice = SONDE_TRY(calls_.choose(options_.requests));
    target_ = SONDE_TRY(capture::resolve_target(context_.kernel, options_.target, !command.empty(), context_.notes));
    SONDE_TRY(open_session(choice, command));
    out_ = SONDE_TRY(open_output());
    SONDE_TRY(start_tracer(choice));
    if (workload_) SONDE_TRY(workload_->release());

    std::vector<pollfd> endings = {{.fd = session_->failed_fd(), .events = POLLIN},
                                   {.fd = done_.get(), .events = POLLIN}};
    if (target_.kind == capture::Target::Kind::tasks) endings.push_back({.fd = session_->ended_fd(), .events = POLLIN});
    supervisor_->wait(workload_.get(), std::nullopt, endings);
    const bool workload_ended = workload_ && workload_->has_ended();
    SONDE_TRY(session_->stop());
    warn_of_losses();
    if (const int signal = supervisor_->stop_signal()) return Exit::by_signal(signal);
    if (!workload_ended) return {};
    workload_->note_fatal_signal(context_.notes);
    return Exit{workload_->exit_status()};
  }

 private:
  Result<> open_session(const TraceChoice& choice, std::span<const std::string> command) {
    const bool shows_lines = options_.settings.shows_lines;
    capture::SessionOptions session;
    if (shows_lines && options_.call_graph) session.sampling.call_graph = *options_.call_graph;
    const bool has_stacks = session.sampling.call_graph.mode != events::CallGraph::Mode::none;
    names_code_ = shows_lines && (has_stacks || !choice.events.empty());
    session.sampling.build_id_in_maps = names_code_;
    session.sampling.bpf_events = has_stacks;
    session.ring_bytes =
        options_.ring_bytes ? options_.ring_bytes : ample_trace_ring(context_.kernel, target_, has_stacks);
    calls_.kernel_frames = options_.settings.kernel_frames_of_calls;
    SONDE_TRY(calls_.prepare(session, choice,
                             shows_lines ? SyscallCapture::Purpose::lines : SyscallCapture::Purpose::summary));

    supervisor_ = SONDE_TRY(capture::Supervisor::start());
    if (!command.empty()) workload_ = SONDE_TRY(capture::Workload::start_held(command, *supervisor_));
    session_ = SONDE_TRY(
        capture::Session::open(context_.kernel, session, target_, workload_ ? workload_->pid() : 0, context_.notes));
    return {};
  }

  Result<> start_tracer(const TraceChoice& choice) {
    done_.reset(::eventfd(0, EFD_CLOEXEC));
    if (!done_) return fail_errno("cannot start tracing", errno, "raise the limit on open files: ulimit -n");
    resolve::RecordingOptions reading = options_.input.recording;
    reading.search.buildid_dir = context_.buildid_dir;
    reading.threads = 1;
    const auto kept_file = [this](const perfdata::MmapRecord& mmap) {
      return names_code_ ? binaries_.kept_descriptor(mmap) : -1;
    };
    recording_ = resolve::Recording::live(
        {.events = session_->events(),
         .features = SONDE_TRY(command::opening_features(*session_, session_->events().all(), context_))},
        reading, kept_file, context_.notes);
    const perfdata::Metadata& metadata = recording_->metadata();
    formats_ = {metadata.features.bytes(perfdata::Feature::tracing_data), context_.notes};
    sequencer_.emplace(metadata.events);

    TraceSettings settings = options_.settings;
    settings.calls = choice.calls;
    settings.hidden_tasks.insert(::getpid());
    settings.names_descriptors = settings.shows_lines && target_.covers_whole_processes(context_.kernel);
    const bool names_descriptors = settings.names_descriptors && choice.calls.any();
    tracer_.emplace(std::move(settings), roles(), calls_.table(), formats_, *recording_, *out_);
    if (names_descriptors) learn_open_files();

    stream::RecordSink& sink = *this;
    return session_->start(names_code_ ? keeping_.emplace(metadata.events, binaries_, nullptr, sink) : sink);
  }

  void learn_open_files() {
    for (const int pid : target_.processes(context_.kernel, workload_ ? workload_->pid() : 0)) {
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

  Result<> write(const stream::Chunk& chunk) override {
    stream::add_chunk(chunk, recording_->metadata().events, *sequencer_);
    return {};
  }

  Result<> end_round(double) override {
    constexpr uint64_t memory_of_the_dead = 1'000'000'000;
    sequencer_->end_round();
    SONDE_TRY(take(SONDE_TRY(sequencer_->take_settled())));
    if (const uint64_t now = sequencer_->settled_time(); now > memory_of_the_dead) {
      recording_->machine().forget_dead({now - memory_of_the_dead});
    }
    return {};
  }

  Result<> finish() override {
    SONDE_TRY(take(SONDE_TRY(sequencer_->take_rest())));
    tracer_->finish();
    return {};
  }

  Result<> take(const perfdata::Batch& batch) {
    if (batch.blocks.empty() || tracer_->is_done()) return {};
    SONDE_TRY(recording_->take(batch, tracer_->pass()));
    std::ignore = out_->flush();  // The command reports a failure.
    if (tracer_->is_done()) ::eventfd_write(done_.get(), 1);
    return {};
  }

  void warn_of_losses() const {
    const uint64_t lost = tracer_->lost();
    if (lost == 0) return;
    context_.notes.warn(
        {command::loss_text(lost, tracer_->samples(), "event"), "they came faster than they could be shown",
         "choose fewer with -e, enlarge the buffers with -m, write to a file with -o, or use 'sonde trace record'"});
  }

  const TraceOptions& options_;
  Context& context_;
  capture::Target target_;
  bool names_code_ = false;
  Output* out_ = nullptr;
  UniqueFd done_;
  // Each uses those before it.
  SyscallCapture calls_;
  std::unique_ptr<capture::Supervisor> supervisor_;
  std::unique_ptr<capture::Workload> workload_;
  capture::BinaryKeeper binaries_;
  std::unique_ptr<resolve::Recording> recording_;
  tracepoints::Formats formats_;
  std::optional<perfdata::Sequencer> sequencer_;
  std::optional<Tracer> tracer_;
  std::optional<capture::KeepingStage> keeping_;
  std::unique_ptr<capture::Session> session_;
};

}  // namespace

Result<Exit> trace_live(const TraceOptions& options, std::span<const std::string> command,
                        const OpenTraceOutput& open_output, Context& context) {
  return LiveTrace(options, context).run(command, open_output);
}

}  // namespace sonde::features
