#include "capture/binaries/cache_filler.h"

#include "base/wall_time.h"
#include "image/vdso.h"

namespace sonde::capture {
namespace {

// Copying the kernel's symbols takes 60 ms, which is out of proportion for a recording of a moment.
constexpr uint64_t samples_worth_kallsyms = 500;
constexpr std::chrono::milliseconds cache_look_interval(200);
// SampledFiles remembers pages for one more look, and a mapping's record can come two rounds after its samples.
constexpr uint32_t rounds_between_cache_looks = 3;
// However many files there are, looking and pruning take no more than one part in so many of the time.
constexpr int cache_chore_share = 200;

}  // namespace

CacheFiller::CacheFiller(const Options& options, const BinaryKeeper& binaries, JitKeeper& jit_files,
                         const runtimes::ProcessTable& runtimes, Notes& notes)
    : options_(options),
      binaries_(binaries),
      jit_files_(jit_files),
      runtimes_(runtimes),
      notes_(notes),
      cache_(options.folder, options.is_series ? store::Tenure::series : store::Tenure::lasting) {
  if (options.is_series) claims_.emplace(cache_);
}

void CacheFiller::begin_file(const perfdata::OutputFile& file) {
  asked_binaries_.clear();
  asked_kernel_files_.clear();
  if (!options_.is_series) return;
  post([this, identity = store::SeriesClaims::identify(file.fd(), file.path())] {
    claims_->begin_file(identity);
    return Result<>();
  });
}

void CacheFiller::end_round(FileSink& sink) {
  ++rounds_since_look_;
  if (rounds_since_look_ > rounds_between_cache_looks && Clock::now() >= next_look_) {
    const uint64_t before = clock_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    ask_for(sink.sampled_files().files(options_.which), sink.stats().samples);
    const std::chrono::nanoseconds cost(clock_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before);
    next_look_ = Clock::now() + std::max<Clock::duration>(cache_look_interval, cost * cache_chore_share);
    rounds_since_look_ = 0;
  }
  if (next_look_ != Clock::time_point() || options_.is_series) wake_worker();
}

void CacheFiller::end_file(std::span<const perfdata::BuildIdEntry> files, uint64_t samples) {
  asked_binaries_.clear();  // Someone may have emptied the cache since.
  asked_script_functions_.clear();
  next_script_look_ = {};
  ask_for(files, samples);
}

void CacheFiller::ask_for(std::span<const perfdata::BuildIdEntry> files, uint64_t samples) {
  for (BinaryKeeper::Binary& binary : binaries_.find(files)) {
    if (!asked_binaries_.insert(binary).second) continue;
    post([this, binary = std::move(binary)]() -> Result<> {
      for (const BuildId& id : binary->ids_in_cache()) SONDE_TRY(claim(id));
      return binary->copy_to(cache_);
    });
  }

  std::vector<JitKeeper::Change> changes = jit_files_.look();
  auto copies = options_.is_series ? jit_files_.copies(JitKeeper::Whose::all) : std::vector<perfdata::BuildIdEntry>();
  if (!copies.empty()) {
    post([this, copies = std::move(copies)]() -> Result<> {
      for (const perfdata::BuildIdEntry& copy : copies) SONDE_TRY(claim(copy.build_id));
      return {};
    });
  }
  for (JitKeeper::Change& change : changes) {
    post([this, change = std::move(change)] {
      if (change.fd) return cache_.mirror_jit_file(change.fd->get(), change.name, change.id, change.replace);
      return cache_.contains(change.id) ? cache_.remove(change.id) : Result<>();
    });
  }

  ask_for_scripts(files);

  // There is one of each for a kernel, so they last.
  for (const perfdata::BuildIdEntry& file : files) {
    const bool is_vdso = file.path == image::vdso_name;
    const bool is_kernel = file.path == store::kallsyms_name && !file.build_id.empty() &&
                           (options_.is_series || samples >= samples_worth_kallsyms);
    if (!(is_vdso || is_kernel) || !asked_kernel_files_.insert(file.path).second) continue;
    post([lasting = store::BuildIdCache(cache_.folder()), is_kernel, id = file.build_id]() -> Result<> {
      if (is_kernel) return lasting.add_kallsyms(id);
      SONDE_TRY(lasting.add_vdso());
      return {};
    });
  }
}

// Only perf needs these: the recording has the names too. Each is written anew when it has grown.
void CacheFiller::ask_for_scripts(std::span<const perfdata::BuildIdEntry> files) {
  constexpr std::chrono::microseconds time_to_write_function(5);
  if (Clock::now() < next_script_look_) return;
  for (const auto& functions : runtimes_.images()) {
    const BuildId& id = functions->build_id();
    const size_t count = functions->function_count();
    if (count == 0 || std::ranges::count(files, id, &perfdata::BuildIdEntry::build_id) == 0 ||
        std::exchange(asked_script_functions_[id], count) == count) {
      continue;
    }
    next_script_look_ = std::max<Clock::time_point>(
        next_script_look_, Clock::now() + static_cast<int64_t>(count) * time_to_write_function * cache_chore_share);
    post([this, functions]() -> Result<> {
      SONDE_TRY(claim(functions->build_id()));
      return cache_.add_bytes(functions->to_elf(), functions->path(), functions->build_id(), store::CachedPart::elf,
                              store::Replace::always);
    });
  }
}

Result<> CacheFiller::claim(const BuildId& id) { return claims_ ? claims_->claim(id) : Result<>(); }

void CacheFiller::end_oldest_file(bool was_deleted) {
  post([this, was_deleted] {
    if (claims_) claims_->end_oldest_file(was_deleted);
    return Result<>();
  });
}

void CacheFiller::prune(bool is_last) {
  if (!claims_ || !claims_->has_new_files() || (!is_last && Clock::now() < next_pruning_)) return;
  const uint64_t before = clock_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  claims_->prune();
  const std::chrono::nanoseconds cost(clock_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before);
  next_pruning_ = Clock::now() + cost * cache_chore_share;
}

void CacheFiller::post(Job job) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back(std::move(job));
}

void CacheFiller::wake_worker() {
  if (const std::lock_guard lock(mutex_); jobs_.empty()) return;
  if (!worker_.joinable()) {
    worker_ = std::thread([this] {
      ::pthread_setname_np(::pthread_self(), "sonde-cache");
      work();
    });
  }
  has_work_.notify_one();
}

// Until it is told to stop and has nothing left to do.
void CacheFiller::work() {
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return is_stopping_ || !jobs_.empty(); });
    std::deque<Job> jobs = std::exchange(jobs_, {});
    is_last = is_stopping_;
    lock.unlock();
    for (const UniqueFd shared = store::share_cache(cache_); !jobs.empty(); jobs.pop_front()) {
      const Result<> done = jobs.front()();
      if (done || std::exchange(has_warned_, true)) continue;
      notes_.warn({"sampled files that are later replaced will have no names", done.error().summary(),
                   "name another cache with 'sonde --buildid-dir DIR record', or do without one: -N"});
    }
    prune(is_last);
  }
}

void CacheFiller::stop() {
  if (const std::lock_guard lock(mutex_); std::exchange(is_stopping_, true)) return;
  has_work_.notify_one();
  if (worker_.joinable()) worker_.join();
}

void CacheFiller::finish() {
  stop();
  work();
}

}  // namespace sonde::capture
