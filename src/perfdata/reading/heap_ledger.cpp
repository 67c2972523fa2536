#include "perfdata/reading/heap_ledger.h"

#include <map>

#include <absl/container/flat_hash_set.h>

#include "perfdata/side_band.h"

namespace sonde::perfdata {
namespace {

struct HeapStep {
  // At one time, they take effect in this order.
  enum class Kind : uint8_t { new_process, exec, release, allocation, exit };

  uint64_t time = 0;
  Kind kind = Kind::release;
  int32_t pid = 0;
  uint64_t address = 0;
  uint64_t length = 0;
  uint64_t period = 0;  // These two are of an allocation.
  uint64_t position = 0;
};

struct HeapHistory {
  std::vector<HeapStep> steps;
  uint64_t last_sample_time = 0;
};

void add_side_band_steps(const OrderedRecord& record, const EventTable& table, std::vector<HeapStep>& steps) {
  using Kind = HeapStep::Kind;
  const Packed<HeapRelease> releases = decode_heap_releases(record.record);
  for (size_t i = 0; i < releases.size(); ++i) {
    const HeapRelease release = releases[i];
    steps.push_back({release.time, Kind::release, static_cast<int32_t>(release.pid), release.address, release.length});
  }
  const auto decoded = decode_side_band(record.record, table.layout(record.event < table.size() ? record.event : 0));
  if (!decoded) return;
  if (const auto* comm = std::get_if<CommRecord>(&*decoded); comm && comm->is_exec)
    steps.push_back({record.order.time, Kind::exec, comm->pid});
  if (const auto* task = std::get_if<TaskRecord>(&*decoded); task && task->pid == task->tid && !task->already_ran)
    steps.push_back({record.order.time, task->is_exit ? Kind::exit : Kind::new_process, task->pid});
}

// A process outlives its first thread if the others go on.
void drop_exits_of_first_threads(std::vector<HeapStep>& steps) {
  absl::flat_hash_set<int32_t> active_later;
  auto kept = steps.rbegin();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (step->kind == HeapStep::Kind::exit) {
      if (active_later.contains(step->pid)) continue;
    } else if (step->kind == HeapStep::Kind::new_process) {
      active_later.erase(step->pid);
    } else {
      active_later.insert(step->pid);
    }
    *kept++ = *step;
  }
  steps.erase(steps.begin(), kept.base());
}

Result<HeapHistory> read_heap_history(std::span<const Batch> batches, const EventTable& table, uint32_t event) {
  constexpr size_t window_bytes = 1 << 20;
  HeapHistory history;
  WindowReader reader;
  Sample sample;
  for (const Batch& batch : batches) {
    for (const OrderedRecord& record : batch.side_band) add_side_band_steps(record, table, history.steps);
    for (const Window& window : batch.unordered_windows(window_bytes)) {
      for (const OrderedRecord& record : SONDE_TRY(reader.read(window, table))) {
        if (record.record.type() != RecordType::sample) continue;
        history.last_sample_time = std::max(history.last_sample_time, record.order.time);
        if (record.event != event || !table.layout(event).decode(record.record, sample)) continue;
        history.steps.push_back({sample.time, HeapStep::Kind::allocation, sample.pid, sample.addr,
                                 std::max<uint64_t>(sample.weight, 1), sample.period, record.order.position});
      }
    }
  }
  std::ranges::stable_sort(history.steps, {}, [](const HeapStep& step) { return std::pair(step.time, step.kind); });
  drop_exits_of_first_threads(history.steps);
  return history;
}

// What the processes hold, after each step in turn.
class HeldBlocks {
 public:
  using Visit = std::function<void(const HeapStep& allocation, uint64_t bytes)>;

  // `at_exit` is told of what a process had not released when it ended.
  void take(const HeapStep& step, const Visit& at_exit = {}) {
    using enum HeapStep::Kind;
    if (step.kind == release && step.length == 0) {
      if (const auto found = pieces_.find({step.pid, step.address}); found != pieces_.end()) drop(found, {});
    } else if (step.kind == release || step.kind == allocation) {
      // Whatever lay where a new block is must have been released unseen.
      const uint64_t end = step.address + std::min(step.length, UINT64_MAX - step.address);
      cut(step.pid, step.address, end);
      if (step.kind == allocation) add(step, step.address, end);
    } else {
      auto piece = pieces_.lower_bound({step.pid, 0});
      while (piece != pieces_.end() && piece->first.first == step.pid)
        piece = drop(piece, step.kind == exec ? Visit() : at_exit);
    }
  }

  void for_each(const Visit& visit) const {
    for (const auto& [key, piece] : pieces_) visit(*piece.allocation, piece.bytes);
  }
  uint64_t bytes() const { return bytes_; }

 private:
  struct Piece {
    const HeapStep* allocation;
    uint64_t end;
    uint64_t bytes;
  };
  using Pieces = std::map<std::pair<int32_t, uint64_t>, Piece>;  // By process and start.

  void add(const HeapStep& allocation, uint64_t start, uint64_t end) {
    if (start >= end) return;
    const uint64_t bytes = end - start == allocation.length ? allocation.period : end - start;
    pieces_[{allocation.pid, start}] = {&allocation, end, bytes};
    bytes_ += bytes;
  }

  Pieces::iterator drop(Pieces::iterator piece, const Visit& visit) {
    if (visit) visit(*piece->second.allocation, piece->second.bytes);
    bytes_ -= piece->second.bytes;
    return pieces_.erase(piece);
  }

  // A mapping stands only for itself, and can be unmapped in parts.
  void cut(int32_t pid, uint64_t start, uint64_t end) {
    while (true) {
      const auto after = pieces_.lower_bound({pid, end});
      if (after == pieces_.begin()) return;
      const auto last = std::prev(after);
      if (last->first.first != pid || last->second.end <= start) return;
      const uint64_t own_start = last->first.second;
      const Piece piece = last->second;
      drop(last, {});
      if (piece.allocation->period != piece.allocation->length) continue;
      add(*piece.allocation, own_start, start);
      add(*piece.allocation, end, piece.end);
    }
  }

  Pieces pieces_;
  uint64_t bytes_ = 0;
};

void add_heap_level(HeapSummary::Level level, uint64_t stretch, std::vector<HeapSummary::Level>& levels) {
  const auto is_in_same_stretch = [&](const HeapSummary::Level& other) {
    return other.time / stretch == level.time / stretch;
  };
  if (levels.size() >= 2 && is_in_same_stretch(levels.end()[-2])) {
    if (levels.back().bytes > levels.end()[-2].bytes) levels.end()[-2] = levels.back();
    levels.pop_back();
  }
  levels.push_back(level);
}

}  // namespace

Result<HeapLedger> HeapLedger::read(std::span<const Batch> batches, const EventTable& table, HeapEvents events,
                                    HeapChoice choice) {
  constexpr uint64_t stretches = 2048;
  const HeapHistory history = SONDE_TRY(read_heap_history(batches, table, events.of_view(HeapView::allocated)));
  HeapLedger ledger;
  ledger.events_ = events;
  ledger.choice_ = std::move(choice);
  if (history.steps.empty()) return ledger;
  HeapSummary& summary = ledger.summary_;
  const auto count_as = [&](HeapView view) {
    return HeldBlocks::Visit([&ledger, index = static_cast<size_t>(view)](const HeapStep& allocation, uint64_t bytes) {
      ledger.held_[allocation.position].at(index) += bytes;
      ledger.summary_.totals.at(index) += bytes;
    });
  };

  // At the end of the whole recording, a process that has exited counts with what it never released.
  const TimeSpan span = ledger.choice_.span;
  const bool reaches_end = span.last >= history.last_sample_time;
  const HeldBlocks::Visit at_exit = reaches_end ? count_as(HeapView::live) : HeldBlocks::Visit();
  const uint64_t stretch = (history.steps.back().time - history.steps.front().time) / stretches + 1;
  HeldBlocks held;
  uint64_t peak = 0;
  size_t steps_to_peak = 0, steps = 0;
  for (const HeapStep& step : history.steps) {
    if (step.time > span.last && !reaches_end) break;
    held.take(step, at_exit);
    ++steps;
    add_heap_level({step.time, held.bytes()}, stretch, summary.levels);
    if (step.time >= span.first) summary.totals.back() += step.period;
    if (step.time >= span.first && held.bytes() <= peak) continue;
    peak = held.bytes();
    steps_to_peak = steps;
    summary.peak_time = std::max(step.time, span.first);
  }
  held.for_each(count_as(HeapView::live));

  held = {};
  for (const HeapStep& step : std::span(history.steps).first(steps_to_peak)) held.take(step);
  held.for_each(count_as(HeapView::peak));
  return ledger;
}

void HeapLedger::list_parts(const OrderedRecord& record, uint64_t period, std::vector<Part>& parts) const {
  const auto held = held_.find(record.order.position);
  for (const HeapView view : choice_.views) {
    const uint64_t bytes = view == HeapView::allocated ? period
                           : held == held_.end()       ? 0
                                                       : held->second.at(static_cast<size_t>(view));
    if (bytes != 0) parts.push_back({events_.of_view(view), bytes});
  }
}

}  // namespace sonde::perfdata
