#include "capture/waits/wait_chain.h"

#include <algorithm>

#include <absl/hash/hash.h>
#include <absl/types/span.h>

namespace sonde::capture {
namespace {

constexpr size_t max_sleep_places = 6;
// Without these, the nth thread in a queue would carry n parts, each with a stack.
constexpr size_t max_earlier_parts = 8;
constexpr uint64_t shortest_part_ns = 50'000;

// Gives the shortest part to its shorter neighbour, until all are worth keeping.
void thin_parts(std::vector<BlamedPart>& parts, uint64_t since) {
  const auto length = [&](size_t index) { return parts[index].until - (index == 0 ? since : parts[index - 1].until); };
  while (parts.size() > 1) {
    size_t shortest = 0;
    for (size_t i = 1; i < parts.size(); ++i) shortest = length(i) < length(shortest) ? i : shortest;
    if (parts.size() <= max_earlier_parts && length(shortest) >= shortest_part_ns) break;
    const bool joins_next =
        shortest == 0 || (shortest + 1 < parts.size() && length(shortest + 1) < length(shortest - 1));
    if (!joins_next) parts[shortest - 1].until = parts[shortest].until;
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(shortest));
  }
}

constexpr size_t max_process_timers = 32;
// How long a thread may take to get a CPU after the timer, and a process to free its memory after its EXIT.
constexpr uint64_t longest_timer_delay_ns = 20'000'000;
constexpr uint64_t longest_exit_ns = 500'000'000;

}  // namespace

WaitSite WaitSite::of(std::span<const uint64_t> user_frames, uint64_t argument) {
  if (user_frames.empty() || user_frames.front() == perfdata::truncated_stack_address) return {};
  // Descriptors, counts and process ids are small or negative.
  const bool is_address = argument >= 1 << 22 && argument >> 56 == 0 && argument != UINT32_MAX;
  // One frame alone, as code without frame pointers leaves, is where every wait of its kind stands.
  const bool has_caller = user_frames.size() > 1 && user_frames[1] != perfdata::truncated_stack_address;
  return {has_caller ? absl::HashOf(absl::MakeSpan(user_frames)) | 1 : 0, is_address ? argument : 0};
}

// The readers and the writers of one lock sleep on neighbouring words.
bool WaitSite::is_same(const WaitSite& other) const {
  const bool is_same_word = word != 0 && std::max(word, other.word) - std::min(word, other.word) <= sizeof(uint32_t);
  return is_same_word || (stack != 0 && stack == other.stack);
}

void RecentSleeps::add(WaitSite place, uint64_t since, std::vector<BlamedPart> parts) {
  std::erase_if(sleeps_, [&](const Sleep& sleep) {
    return sleep.place.stack == place.stack && (place.stack != 0 || sleep.place.word == place.word);
  });
  if (sleeps_.size() == max_sleep_places) sleeps_.erase(sleeps_.begin());
  sleeps_.push_back({place, since, std::move(parts)});
}

std::vector<BlamedPart> RecentSleeps::pass_on(const std::shared_ptr<const Blame>& own, int32_t woken, WaitSite place,
                                              uint64_t since) const {
  using Thread = perfdata::WaitPart::Thread;
  if (sleeps_.empty() || sleeps_.back().parts.back().until <= since) return {};
  const auto queued =
      std::find_if(sleeps_.rbegin(), sleeps_.rend(), [&](const Sleep& sleep) { return sleep.place.is_same(place); });
  const bool was_queued = queued != sleeps_.rend() && queued->parts.back().until > since;
  const Sleep& sleep = was_queued ? *queued : sleeps_.back();

  std::vector<BlamedPart> parts;
  const auto append = [&](BlamedPart part) {
    if (part.until <= since) return;
    if (!parts.empty() && parts.back().blame == part.blame && parts.back().held_up_by == part.held_up_by)
      parts.pop_back();
    parts.push_back(std::move(part));
  };
  if (!was_queued) append({sleep.since, own});
  for (const BlamedPart& part : sleep.parts) {
    // A thread does not hold itself up, though it may well have woken its waker.
    if (!part.blame || part.blame->thread.tid == woken) {
      append({part.until, own});
    } else if (was_queued) {
      append({part.until, part.blame, part.held_up_by.tid == woken ? Thread() : part.held_up_by});
    } else {
      const Thread cause = part.held_up_by == Thread() ? part.blame->thread : part.held_up_by;
      append({part.until, own, cause.tid == woken || cause == own->thread ? Thread() : cause});
    }
  }
  thin_parts(parts, since);
  const auto is_plain = [&](const BlamedPart& part) { return part.blame == own && part.held_up_by == Thread(); };
  while (!parts.empty() && (is_plain(parts.back()) || parts.back().until < since + shortest_part_ns)) parts.pop_back();
  return parts;
}

void WaitClues::set_timer(int32_t pid, uint64_t timer, uint64_t deadline) {
  std::vector<Timer>& timers = processes_[pid].timers;
  std::erase_if(timers, [&](const Timer& known) { return known.address == timer; });
  if (timers.size() == max_process_timers) timers.erase(timers.begin());
  timers.push_back({timer, deadline});
}

void WaitClues::note_exit(const perfdata::TaskRecord& exit) {
  const bool is_process = exit.pid == exit.tid;
  Process& relative = processes_[is_process ? exit.parent_pid : exit.pid];
  relative.last_exit = {perfdata::Waker::Kind::outside, exit.pid, exit.tid, exit.time};
  if (is_process) processes_.erase(exit.pid);
}

perfdata::Waker WaitClues::explain(int32_t pid, uint64_t since, uint64_t end, uint64_t deadline) const {
  using Kind = perfdata::Waker::Kind;
  if (deadline != 0 && deadline <= end) return {.kind = Kind::timer, .time = deadline};
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return {Kind::outside};
  for (const Timer& timer : found->second.timers) {
    if (since <= timer.deadline && timer.deadline <= end && end - timer.deadline < longest_timer_delay_ns)
      return {.kind = Kind::timer, .time = timer.deadline};
  }
  // The wait may have begun while the other was already on its way out.
  const perfdata::Waker& exit = found->second.last_exit;
  const bool is_recent = end - exit.time < longest_exit_ns && exit.time + longest_timer_delay_ns >= since;
  return exit.kind == Kind::outside && is_recent ? exit : perfdata::Waker{Kind::outside};
}

}  // namespace sonde::capture
