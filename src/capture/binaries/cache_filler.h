// Puts what a recording's readers will need into the build-id cache while it is being made, so that it keeps its names
// even if the recorder is killed. The copying has a thread of its own, which a recording of a moment never starts.
#pragma once
#include <condition_variable>
#include <thread>

#include "base/notes.h"
#include "capture/binaries/binary_keeper.h"
#include "capture/files/file_sink.h"
#include "capture/jit/jit_keeper.h"
#include "store/series_claims.h"

namespace sonde::capture {

// For one thread at a time.
class CacheFiller {
 public:
  struct Options {
    std::string folder;
    bool is_series = false;
    SampledFiles::Which which = SampledFiles::Which::sampled;
  };

  CacheFiller(const Options& options, const BinaryKeeper& binaries, JitKeeper& jit_files,
              const runtimes::ProcessTable& runtimes, Notes& notes);
  CacheFiller(const CacheFiller&) = delete;
  CacheFiller& operator=(const CacheFiller&) = delete;
  ~CacheFiller() { stop(); }

  void begin_file(const perfdata::OutputFile& file);
  void end_round(FileSink& sink);  // Looks for new files a few times a second.
  // `files` are as SampledFiles gives them.
  void end_file(std::span<const perfdata::BuildIdEntry> files, uint64_t samples);
  void end_oldest_file(bool was_deleted);  // See SeriesClaims.
  void finish();                           // Returns when all is done.

 private:
  using Clock = std::chrono::steady_clock;
  using Job = std::function<Result<>()>;

  void ask_for(std::span<const perfdata::BuildIdEntry> files, uint64_t samples);
  void ask_for_scripts(std::span<const perfdata::BuildIdEntry> files);
  Result<> claim(const BuildId& id);
  void prune(bool is_last);
  void post(Job job);
  void wake_worker();
  void work();
  void stop();

  Options options_;
  const BinaryKeeper& binaries_;
  JitKeeper& jit_files_;
  const runtimes::ProcessTable& runtimes_;
  Notes& notes_;
  store::BuildIdCache cache_;
  std::set<BinaryKeeper::Binary> asked_binaries_;  // For the current file, as the next.
  std::set<std::string> asked_kernel_files_;
  std::map<BuildId, size_t> asked_script_functions_;  // How many each had.
  Clock::time_point next_look_, next_script_look_;
  uint32_t rounds_since_look_ = 0;

  // For whoever does the jobs.
  std::optional<store::SeriesClaims> claims_;
  Clock::time_point next_pruning_;
  bool has_warned_ = false;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<Job> jobs_;
  bool is_stopping_ = false;
  std::thread worker_;
};

}  // namespace sonde::capture
