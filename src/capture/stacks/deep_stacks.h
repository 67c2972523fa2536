// Copies of whole stacks, from when they are taken until their samples have been unwound. Safe across threads.
#pragma once
#include <deque>
#include <functional>
#include <mutex>
#include <set>

#include <absl/container/flat_hash_map.h>

#include "image/unwind/stack_copy.h"
#include "perfdata/sample.h"
#include "runtimes/followed_process.h"

namespace sonde::capture {

// As the kernel numbers the registers of samples on this machine.
#ifdef __aarch64__
constexpr unsigned sampled_stack_pointer = 31, sampled_program_counter = 32;
#else
constexpr unsigned sampled_stack_pointer = 7, sampled_program_counter = 8;
#endif

class DeepStacks {
 public:
  using Page = std::shared_ptr<const image::StackPage>;
  using Stack = std::shared_ptr<const image::DeepStack>;

  // Which sample a copy belongs to. The kernel reads its clock for the sample just before a BPF copy or just after it.
  // A sample that we make ourselves has the very time of its copy, which takes none.
  struct Moment {
    int32_t tid = 0;
    uint64_t sp = 0, pc = 0;
    uint64_t started = 0, ended = 0;
  };

  // Copying takes the thread's time, so the limit falls as the rate rises.
  static size_t max_stack_bytes(double samples_per_second);

  void allow_for_cpus(size_t count);
  // Gives `earlier` if it has these bytes, and null if too much is held already.
  Page keep(ByteSpan bytes, const Page& earlier);
  // From a thread that stands still: up to `top`, or else to the first page that is not mapped.
  std::shared_ptr<image::DeepStack> read(int32_t tid, uint64_t sp, uint64_t top, size_t max_bytes);

  void expect_copies_of(const perfdata::Attr& event);
  void add(const Moment& moment, Stack stack);
  // Null if there is none. A sample of another event may have the same registers, with other frames further out.
  Stack find(const perfdata::Sample& sample, const perfdata::Attr& attr) const;
  void forget_before(uint64_t time);

  // Passes each change on to whoever copies. See resolve::LiveSources.
  void skip(int32_t tid, const image::UnreadRange& range);
  std::function<void(int32_t tid, const image::UnreadRange&)>
      tell_copier;  // Set where BPF copies, once events are planned.
  std::function<void(int32_t pid, runtimes::FollowedProcess&)> copy_frames_of;  // As is this.

 private:
  // Pages are used again, as fresh memory costs more than the copy. They may outlive this object.
  struct Pool {
    std::mutex mutex;
    std::vector<std::unique_ptr<image::StackPage>> unused;
    size_t in_use = 0;
    size_t limit = 0;
  };

  std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();
  mutable std::mutex mutex_;
  std::set<std::pair<uint32_t, uint64_t>> copied_events_;                         // By type and config.
  absl::flat_hash_map<int32_t, std::deque<std::pair<Moment, Stack>>> by_thread_;  // Each by time.
  absl::flat_hash_map<int32_t, image::UnreadRange> skipped_;
};

}  // namespace sonde::capture
