#include "resolve/live_input.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

namespace sonde::resolve {
namespace {

class ChunkStorage : public perfdata::Storage {
 public:
  explicit ChunkStorage(capture::Chunk chunk) : chunk_(std::move(chunk)) {}
  Result<ByteSpan> view(uint64_t offset, size_t, Hold&) const override { return ByteSpan(*chunk_).subspan(offset); }

 private:
  capture::Chunk chunk_;
};

}  // namespace

void add_chunk(const capture::Chunk& chunk, const perfdata::EventTable& events, perfdata::Sequencer& sequencer) {
  const std::shared_ptr<const perfdata::Storage> storage = std::make_shared<ChunkStorage>(chunk);
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    sequencer.add(record, events.time_of(record), storage, record.bytes().data() - chunk->data());
  });
}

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

}  // namespace sonde::resolve
