// Turns a raw sample into its thread and frames. Keep one for each worker: it holds only caches.
#pragma once
#include "perfdata/sample.h"
#include "resolve/frame_table.h"
#include "resolve/unwinding/user_stack.h"

namespace sonde::resolve {

// The innermost first. Valid until the next stack is asked for.
struct Stack {
  std::span<const FrameId> frames;
  std::span<const RuntimeAddress> addresses;  // Of each frame.
};

class Resolver {
 public:
  Resolver(const Machine& machine, FrameTable& frames);

  // Sets the thread and the moment that the other calls are about.
  const Thread& enter(int32_t pid, int32_t tid, Moment moment) {
    moment_ = moment;
    CachedThread& cached = threads_[static_cast<uint32_t>(tid) % threads_.size()];
    thread_ = &cached.thread;
    if (thread_->tid != tid || thread_->pid != pid || moment < thread_->begin || moment >= thread_->end ||
        cached.revision != machine_.revision()) [[unlikely]] {
      cached = {machine_.thread_at(pid, tid, moment), machine_.revision()};
    }
    return *thread_;
  }
  const Thread& thread() const { return *thread_; }
  Moment moment() const { return moment_; }

  FrameId frame_at(RuntimeAddress address, perfdata::CpuMode mode, bool is_return = false) {
    const uint32_t context = context_of(mode, is_return);
    CachedFrame& cached = cache_slot(address, context);
    if (cached.address != address || cached.context != context) [[unlikely]]
      cached = resolve_missed(address, mode, is_return);
    return cached.frame;
  }
  FrameId sampled_frame(const perfdata::Sample& sample) {
    return frame_at(RuntimeAddress{sample.ip}, sample.cpu_mode());
  }
  // For an address that comes without a mode, as those of branches and data do.
  FrameId frame_in_any_mode(RuntimeAddress address);
  const Mapping* mapping_at(RuntimeAddress address,
                            perfdata::CpuMode mode) const;  // Null if there is none. Unlike frames, it is not cached.

  // The sample's call stack, of at most `most` frames.
  Stack stack(const perfdata::Sample& sample, const perfdata::Attr& attr, size_t most = SIZE_MAX);
  // Of the stacks that were unwound from a copy.
  UnwindStats unwound_stacks() const { return unwinder_ ? unwinder_->stats() : UnwindStats(); }

  // For Lookahead.
  struct Expected {
    int32_t pid;
    int32_t tid;
    Moment moment;
    RuntimeAddress address;
    perfdata::CpuMode mode;
    bool is_return;
  };
  void prefetch(RuntimeAddress address) const { sonde::prefetch(&frame_cache_[cache_line_of(address)]); }
  // Brings them into the cache, and adds them to `frames` in any order.
  void resolve_ahead(std::span<const Expected> expected, std::vector<FrameId>& frames);
  uint64_t misses() const { return misses_; }

 private:
  static constexpr uint32_t no_context = UINT32_MAX;

  struct CachedThread {
    Thread thread;
    uint64_t revision = UINT64_MAX;
  };
  struct CachedFrame {
    RuntimeAddress address{};
    uint32_t context = no_context;
    FrameId frame{};
  };
  struct Found {
    FrameKey key;
    bool is_lasting = true;  // Generated code can change while the mappings stay.
  };
  struct Missed {
    FrameKey key;
    RuntimeAddress address;
    uint32_t context;
  };
  // The address alone picks the line, so that it can be fetched before the thread is known.
  struct alignas(64) CacheLine {
    std::array<CachedFrame, 4> frames;
  };
  static constexpr int frame_cache_bits = 13;
  static size_t cache_line_of(RuntimeAddress address) {
    return raw(address) * 0x9e3779b97f4a7c15 >> (64 - frame_cache_bits);
  }

  // All besides the address that decides which frame it is.
  uint32_t context_of(perfdata::CpuMode mode, bool is_return) const {
    const uint32_t version = mode == perfdata::CpuMode::kernel ? thread_->kernel_version : thread_->space_version;
    return version << 4 | static_cast<uint32_t>(mode) << 1 | is_return;
  }
  CachedFrame& cache_slot(RuntimeAddress address, uint32_t context) {
    return frame_cache_[cache_line_of(address)].frames[(raw(address) + context + (context >> 4)) % 4];
  }

  Found look_up(RuntimeAddress address, perfdata::CpuMode mode, bool is_return) const;
  CachedFrame resolve_missed(RuntimeAddress address, perfdata::CpuMode mode, bool is_return);
  Stack unwind(const perfdata::Sample& sample, const perfdata::Attr& attr, size_t most);
  Stack resolve_deferred(perfdata::Packed<uint64_t> chain, size_t most);
  void make_room(size_t depth);
  Stack resolve_chain(perfdata::Packed<uint64_t> chain, size_t most);

  const Machine& machine_;
  FrameTable& frames_;
  const Thread* thread_ = nullptr;
  Moment moment_;
  std::array<CachedThread, 256> threads_;
  std::vector<CacheLine> frame_cache_;
  uint64_t misses_ = 0;
  std::vector<Missed> missed_;
  std::vector<FrameId> stack_frames_;
  std::vector<RuntimeAddress> stack_addresses_;
  std::vector<uint64_t> made_chain_;
  std::unique_ptr<UserStackUnwinder> unwinder_;  // Made on first use.
};

}  // namespace sonde::resolve
