// Script frames for a plain -g. This finds the processes that have a runtime, by what they map. The frames themselves
// are taken with the stacks.
#include <csignal>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/live_run.h"
#include "capture/runtimes/script_targets.h"

namespace sonde::capture {
namespace {

class RuntimeStage : public stream::RecordSink {
 public:
  RuntimeStage(LiveRun& run, const StageSlot& slot) : run_(run), events_(slot.input), next_(slot.next) {}

  Result<> write(const stream::Chunk& chunk) override {
    using perfdata::RecordType;
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      const RecordType type = record.type();
      if (type != RecordType::mmap2 && type != RecordType::mmap && type != RecordType::fork && type != RecordType::comm)
        return;
      if (const auto decoded = perfdata::decode_side_band(record, events_.layout(0)))
        note(*decoded, events_.time_of(record));
    });
    apply_changes();
    return next_.write(chunk);
  }

  Result<> end_round(double backlog) override {
    forget_ended();
    pass_on_complaints();
    return next_.end_round(backlog);
  }

  Result<> finish() override {
    Result<> finished = next_.finish();
    pass_on_complaints();
    return finished;
  }

  void forget_files() { recognized_.clear(); }
  const std::map<std::string, std::string_view>& interpreters() const { return interpreters_; }

 private:
  using Clock = std::chrono::steady_clock;

  void note(const perfdata::SideBand& record, uint64_t time) {
    runtimes::ProcessTable& table = run_.runtimes();
    if (const auto* task = std::get_if<perfdata::TaskRecord>(&record)) {
      if (task->pid != task->tid || task->pid == task->parent_pid || task->already_ran) return;
      changes_.emplace(time, [&table, task = *task, time] { table.note_fork(task.parent_pid, task.pid, time); });
    } else if (const auto* comm = std::get_if<perfdata::CommRecord>(&record)) {
      if (comm->is_exec) changes_.emplace(time, [&table, pid = comm->pid, time] { table.note_exec(pid, time); });
    } else {
      note_mapping(std::get<perfdata::MmapRecord>(record), time);
    }
  }

  void note_mapping(const perfdata::MmapRecord& mmap, uint64_t time) {
    const BinaryKeeper::Binary binary = mmap.is_data ? nullptr : run_.binaries().kept(mmap);
    if (!binary) return;
    const auto [known, is_new] = recognized_.try_emplace(binary);
    if (is_new) known->second = runtimes::recognize_binary(binary->fd.get(), binary->path);
    const runtimes::RecognizedBinary& file = known->second;
    if (!file.kind) return;
    if (file.kind->is_interpreter) interpreters_[binary->path] = file.kind->title;
    changes_.emplace(time,
                     [this, file, time, pid = mmap.pid, start = mmap.start, offset = FileOffset{mmap.file_offset}] {
                       const auto process = run_.runtimes().note_mapping(pid, time, file, start, offset);
                       const auto& copy_frames_of = run_.deep_stacks().copy_frames_of;
                       if (process && file.kind->is_interpreter && copy_frames_of) copy_frames_of(pid, *process);
                     });
  }

  void apply_changes() {
    for (const auto& [time, change] : std::exchange(changes_, {})) change();
  }

  // At the second look, so that their last samples have been unwound.
  void forget_ended() {
    if (Clock::now() < next_look_) return;
    next_look_ = Clock::now() + std::chrono::seconds(1);
    const std::set<int32_t> gone_before = std::exchange(gone_, {});
    for (const int32_t pid : run_.runtimes().pids()) {
      if (::kill(pid, 0) == 0 || errno != ESRCH) continue;
      gone_before.contains(pid) ? run_.runtimes().forget(pid) : void(gone_.insert(pid));
    }
  }

  void pass_on_complaints() {
    for (const Error& error : run_.runtimes().take_complaints())
      run_.notes().note(error.remedy.empty() ? error.summary() : fmt::format("{}; {}", error.summary(), error.remedy));
  }

  LiveRun& run_;
  const perfdata::EventTable& events_;
  stream::RecordSink& next_;
  std::map<BinaryKeeper::Binary, runtimes::RecognizedBinary> recognized_;
  std::map<std::string, std::string_view> interpreters_;  // Their titles, by path.
  std::multimap<uint64_t, std::function<void()>>
      changes_;  // By time, as a chunk has the records of one CPU after another.
  std::set<int32_t> gone_;
  Clock::time_point next_look_;
};

class RuntimesFeature : public CaptureFeature {
 public:
  cli::OptionTable options(LiveOptions& options) override {
    return {{0, "script-frames", &options.script_frames,
             "With -g, also take the frames of Python, Java, JavaScript, Ruby and PHP (the default)"}};
  }

  Result<bool> prepare(LiveRun& run) override { return run.live_sources().runtimes != nullptr; }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    // Their mappings come through the stream only after the first samples have been taken.
    const auto& copy_frames_of = run.deep_stacks().copy_frames_of;
    for (const MappedRuntime& mapped :
         copy_frames_of ? find_mapped_runtimes(run.kernel(), run.target()) : std::vector<MappedRuntime>()) {
      if (!mapped.file.kind->is_interpreter) continue;
      if (const auto process = run.runtimes().note_mapping(mapped.pid, 0, mapped.file, mapped.start, mapped.offset))
        copy_frames_of(mapped.pid, *process);
    }
    return stage_.emplace(run, slot);
  }

  void keep_only(ByteSpan) override { stage_->forget_files(); }

  void explain(LiveRun& run, RunTotals& totals) override {
    if (run.deep_stacks().copy_frames_of || run.options().pauses) return;
    std::set<std::string_view> titles;
    for (const perfdata::BuildIdEntry& file : totals.sampled_files) {
      if (const auto found = stage_->interpreters().find(file.path); found != stage_->interpreters().end())
        titles.insert(found->second);
    }
    for (const std::string_view title : titles) {
      run.notes().note(
          fmt::format("{} has only native frames: its own are copied by BPF, which could not be used; add --pause, or "
                      "see 'sonde doctor'",
                      title));
    }
  }

 private:
  std::optional<RuntimeStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_runtimes_feature() { return std::make_unique<RuntimesFeature>(); }

}  // namespace sonde::capture
