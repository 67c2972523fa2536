#include "resolve/unwinding_stage.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

namespace sonde::resolve {
namespace {

// One thread keeps up with a hundred CPUs at the default rate.
constexpr size_t most_unwinding_threads = 8;
// With the pool this full, it is better to lose the samples' callers than the samples.
constexpr double backlog_to_shed_at = 0.5;

class ChunkStorage : public perfdata::Storage {
 public:
  explicit ChunkStorage(capture::Chunk chunk) : chunk_(std::move(chunk)) {}
  Result<ByteSpan> view(uint64_t offset, size_t, Hold&) const override { return ByteSpan(*chunk_).subspan(offset); }

 private:
  capture::Chunk chunk_;
};

// A workload may cut short a binary that we have mapped, as `cp` over it does, and reading the lost part would kill the
// recorder. Zeros in its place only end the stacks that pass through it.
void read_lost_file_pages_as_zeros() {
  static const auto page_size = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* fault, void*) {
    void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(fault->si_addr) & -page_size);
    if (fault->si_code != BUS_ADRERR ||
        ::mmap(page, page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
      ::signal(SIGBUS, SIG_DFL);
      ::raise(SIGBUS);
    }
  };
  ::sigaction(SIGBUS, &action, nullptr);
}

}  // namespace

UnwindingStage::UnwindingStage(perfdata::EventTable input, perfdata::EventTable output,
                               const store::SearchOptions& search, DsoTable::KeptFile kept_file, Notes& notes,
                               capture::RecordSink& next)
    : input_(std::move(input)),
      output_(std::move(output)),
      next_(next),
      store_(search, notes),
      rewriter_(machine_, input_, output_, std::min(WorkerPool::default_size(), most_unwinding_threads)) {
  if (!kept_file) return;
  machine_.follow_live(std::move(kept_file));
  read_lost_file_pages_as_zeros();
}

Result<> UnwindingStage::write(const capture::Chunk& chunk) {
  const std::shared_ptr<const perfdata::Storage> storage = std::make_shared<ChunkStorage>(chunk);
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    sequencer_.add(record, input_.time_of(record), storage, record.bytes().data() - chunk->data());
  });
  return {};
}

Result<> UnwindingStage::end_round(double backlog) {
  using Effort = ChainRewriter::Effort;
  sequencer_.end_round();
  SONDE_TRY(pass_on(SONDE_TRY(sequencer_.take_settled()),
                    backlog < backlog_to_shed_at ? Effort::unwind : Effort::first_frame_only));
  return next_.end_round(backlog);
}

Result<> UnwindingStage::finish() {
  SONDE_TRY(pass_on(SONDE_TRY(sequencer_.take_rest()), ChainRewriter::Effort::unwind));
  return next_.finish();
}

Result<> UnwindingStage::pass_on(const perfdata::Batch& batch, ChainRewriter::Effort effort) {
  machine_.apply(batch, input_);
  return rewriter_.rewrite(
      batch, effort, [&](Bytes records) { return next_.write(std::make_shared<const Bytes>(std::move(records))); });
}

}  // namespace sonde::resolve
