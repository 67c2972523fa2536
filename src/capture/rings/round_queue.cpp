#include "capture/rings/round_queue.h"

namespace sonde::capture {

uint64_t RoundQueue::begin_pass() {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return bytes_ < bound_; });
  return round_;
}

bool RoundQueue::end_pass(size_t drainer, uint64_t round, stream::Chunk chunk) {
  std::unique_lock lock(mutex_);
  const bool counts = round == round_ && !has_passed_[drainer];
  const bool is_first = counts && std::ranges::count(has_passed_, true) == 0;
  if (counts) has_passed_[drainer] = true;
  const bool ends_round = std::ranges::count(has_passed_, false) == 0;
  if (ends_round) {
    ++round_;
    has_passed_.assign(has_passed_.size(), false);
  }
  if (chunk) bytes_ += chunk->size();
  if (chunk || ends_round) items_.push_back({std::move(chunk), ends_round});
  lock.unlock();
  has_items_.notify_one();
  return is_first && !ends_round;
}

void RoundQueue::close_drainer() {
  const std::lock_guard lock(mutex_);
  --open_drainers_;
  has_items_.notify_one();
}

std::optional<RoundQueue::Item> RoundQueue::take() {
  std::unique_lock lock(mutex_);
  has_items_.wait(lock, [this] { return !items_.empty() || open_drainers_ == 0; });
  if (items_.empty()) return std::nullopt;
  Item item = std::move(items_.front());
  items_.pop_front();
  if (item.chunk) bytes_ -= item.chunk->size();
  item.backlog = std::min(1.0, static_cast<double>(bytes_) / static_cast<double>(bound_));
  has_room_.notify_all();
  return item;
}

}  // namespace sonde::capture
