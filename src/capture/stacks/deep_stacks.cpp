#include "capture/stacks/deep_stacks.h"

#include <sys/uio.h>

#include <algorithm>

namespace sonde::capture {
namespace {

// The two readings of the clock are a few microseconds apart, unless a virtual CPU is interrupted between them.
constexpr uint64_t max_copy_delay_ns = 250'000;

}  // namespace

size_t DeepStacks::max_stack_bytes(double samples_per_second) {
  constexpr double smallest = 64 << 10, largest = 8 << 20, bytes_per_second = 1000.0 * (4 << 20);
  const double affordable = bytes_per_second / std::max(samples_per_second, 1.0);
  return static_cast<size_t>(std::clamp(affordable, smallest, largest)) / image::stack_page_size *
         image::stack_page_size;
}

void DeepStacks::allow_for_cpus(size_t count) {
  constexpr size_t for_any = 128 << 20, for_each = 4 << 20;
  const std::lock_guard lock(pool_->mutex);
  pool_->limit = (for_any + count * for_each) / image::stack_page_size;
}

DeepStacks::Page DeepStacks::keep(ByteSpan bytes, const Page& earlier) {
  if (earlier && std::memcmp(earlier->data(), bytes.data(), earlier->size()) == 0) return earlier;
  std::unique_ptr<image::StackPage> page;
  {
    const std::lock_guard lock(pool_->mutex);
    if (pool_->in_use >= pool_->limit) return nullptr;
    ++pool_->in_use;
    if (!pool_->unused.empty()) {
      page = std::move(pool_->unused.back());
      pool_->unused.pop_back();
    }
  }
  if (!page) page = std::make_unique_for_overwrite<image::StackPage>();
  std::memcpy(page->data(), bytes.data(), page->size());
  return {page.release(), [pool = pool_](image::StackPage* unused) {
            const std::lock_guard lock(pool->mutex);
            --pool->in_use;
            pool->unused.emplace_back(unused);
          }};
}

std::shared_ptr<image::DeepStack> DeepStacks::read(int32_t tid, uint64_t sp, uint64_t top, size_t max_bytes) {
  using End = image::DeepStack::End;
  constexpr size_t page = image::stack_page_size, piece_size = 16 * page;
  const uint64_t first = sp / page * page, wanted = top > sp ? align_up(top - first, page) : UINT64_MAX;
  auto stack = std::make_shared<image::DeepStack>();
  Bytes piece(piece_size);
  for (uint64_t done = 0; done < wanted; done += piece_size) {
    if (done >= max_bytes) stack->end = End::size_limit;
    if (stack->end != End::top) break;
    const size_t size = std::min<uint64_t>(piece_size, wanted - done);
    const iovec into{piece.data(), size}, from{reinterpret_cast<void*>(first + done), size};
    const size_t got = std::max<ssize_t>(::process_vm_readv(tid, &into, 1, &from, 1, 0), 0);
    for (size_t at = 0; at + page <= got; at += page) {
      if (!stack->pages.emplace_back(keep(ByteSpan(piece).subspan(at, page), nullptr))) stack->end = End::no_room;
    }
    if (got < size) break;
  }
  return stack;
}

void DeepStacks::expect_copies_of(const perfdata::Attr& event) {
  const std::lock_guard lock(mutex_);
  copied_events_.emplace(event.type, event.config);
}

void DeepStacks::add(const Moment& moment, Stack stack) {
  const std::lock_guard lock(mutex_);
  auto& copies = by_thread_[moment.tid];
  const auto later =
      std::ranges::upper_bound(copies, moment.ended, {}, [](const auto& copy) { return copy.first.ended; });
  copies.emplace(later, moment, std::move(stack));
}

DeepStacks::Stack DeepStacks::find(const perfdata::Sample& sample, const perfdata::Attr& attr) const {
  const std::lock_guard lock(mutex_);
  if (attr.precise_ip != 0 || !copied_events_.contains({attr.type, attr.config})) return nullptr;
  const auto found = by_thread_.find(sample.tid);
  if (found == by_thread_.end()) return nullptr;
  const auto& copies = found->second;
  const auto next =
      std::ranges::lower_bound(copies, sample.time, {}, [](const auto& copy) { return copy.first.ended; });
  const uint64_t until_next =
      next == copies.end() ? UINT64_MAX : std::max(next->first.started, sample.time) - sample.time;
  const uint64_t since_last = next == copies.begin() ? UINT64_MAX : sample.time - next[-1].first.ended;
  const auto is_its_own = [&](uint64_t delay, ptrdiff_t step) {
    if (delay > max_copy_delay_ns) return false;
    const Moment& copy = next[step].first;
    return (delay == 0 || copy.started != copy.ended) && copy.sp == sample.user_registers.get(sampled_stack_pointer) &&
           copy.pc == sample.user_registers.get(sampled_program_counter);
  };
  const bool fits_next = is_its_own(until_next, 0), fits_last = is_its_own(since_last, -1);
  if (fits_next && (!fits_last || until_next <= since_last)) return next->second;
  return fits_last ? next[-1].second : nullptr;
}

void DeepStacks::skip(int32_t tid, const image::UnreadRange& range) {
  constexpr size_t max_remembered = 512;
  if (!tell_copier) return;
  const std::lock_guard lock(mutex_);
  if (skipped_.size() == max_remembered) skipped_.clear();
  if (std::exchange(skipped_[tid], range) != range) tell_copier(tid, range);
}

void DeepStacks::forget_before(uint64_t time) {
  const std::lock_guard lock(mutex_);
  absl::erase_if(by_thread_, [&](auto& entry) {
    auto& copies = entry.second;
    while (!copies.empty() && copies.front().first.ended + max_copy_delay_ns < time) copies.pop_front();
    return copies.empty();
  });
}

}  // namespace sonde::capture
