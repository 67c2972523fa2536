#include "features/funclatency/call_causes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "perfdata/wait_sample.h"
#include "profile/keys/wait_keys.h"

namespace sonde::features {
namespace {

// A sample, or a part of a wait that has one waker.
struct TimePiece {
  int32_t tid = 0;
  uint64_t time = 0;  // At its end.
  uint64_t length = 0;
  const Activity* activity = nullptr;
  uint32_t functions = 0;  // A bit for each of the timed ones that is in its stack.
};

// Without its parameters or its symbol's version.
std::string_view plain_function_name(std::string_view name) {
  constexpr std::string_view call_operator = "operator()";
  name = name.substr(0, name.find('@'));
  const size_t open =
      name.find('(', name.rfind(call_operator) == name.npos ? 1 : name.rfind(call_operator) + call_operator.size());
  return open != name.npos && name[open - 1] != '.' && name[open - 1] != ':' ? name.substr(0, open) : name;
}

// Leaves out recursion, all beyond main, and the inner workings of the C library, unless nothing else is left.
std::vector<std::string_view> telling_names(std::span<const std::string_view> names) {
  std::vector<std::string_view> telling;
  for (const std::string_view name : names) {
    if (!name.starts_with("__") && !name.starts_with("lll_") && (telling.empty() || telling.back() != name))
      telling.push_back(name);
    if (name == "main") break;
  }
  if (telling.empty() && !names.empty()) telling.push_back(names.front());
  return telling;
}

class CallReader {
 public:
  CallReader(resolve::Recording& recording, std::span<const FunctionLatency> latencies, size_t call_count,
             profile::SortKey waker, profile::SortKey lock)
      : stacks(call_count),
        recording_(recording),
        latencies_(latencies),
        waker_(std::move(waker)),
        lock_(std::move(lock)) {}

  // On one thread.
  void take(resolve::SampleView& view) {
    const perfdata::Event& event = recording_.metadata().events[view.event];
    name_frames(view, event.attr);
    if (event.name == call_event_name) {
      if (view.sample.addr < stacks.size()) stacks[view.sample.addr] = all_names();
    } else if (perfdata::is_wait_event(event)) {
      take_wait(view);
    } else if (!user_names_.empty() && user_names_.front() == "[uprobes]") {
      add({.place = "the probes"}, view.sample.tid, view.sample.time, view.sample.period);
    } else {
      add({.place = kernel_names_.empty() ? user_place() : fmt::format("the kernel <- {}", user_place())},
          view.sample.tid, view.sample.time, view.sample.period);
    }
  }

  std::vector<std::vector<std::string_view>> stacks;  // By call.
  std::vector<TimePiece> pieces;

 private:
  void name_frames(const resolve::SampleView& view, const perfdata::Attr& attr) {
    const resolve::FrameTable& frames = recording_.frames();
    kernel_names_.clear();
    user_names_.clear();
    for (const resolve::FrameId frame : view.worker.resolver.stack(view.sample, attr).frames) {
      const resolve::Function* function = frames.function(frame);
      const resolve::Dso* dso = frames[frame].dso;
      const std::string_view name = function ? plain_function_name(function->name())
                                    : dso    ? std::string_view(dso->short_name())
                                             : "[unknown]";
      (frames[frame].mode == perfdata::CpuMode::kernel ? kernel_names_ : user_names_).push_back(name);
    }
  }

  std::vector<std::string_view> all_names() const {
    std::vector<std::string_view> names = kernel_names_;
    names.insert(names.end(), user_names_.begin(), user_names_.end());
    return names;
  }

  uint32_t timed_functions_in(std::span<const std::string_view> names) const {
    uint32_t found = 0;
    for (size_t index = 0; index < latencies_.size(); ++index)
      found |= uint32_t{std::ranges::count(names, latencies_[index].function->name) > 0} << index;
    return found;
  }

  // The innermost function, and the last two on the way to it from the timed one, which the program's author knows
  // best.
  std::string user_place() const {
    constexpr size_t most_without_function = 3;
    const auto timed = std::ranges::find_if(
        user_names_, [&](const std::string_view& name) { return timed_functions_in({&name, 1}) != 0; });
    const bool has_timed = timed != user_names_.end();
    std::vector<std::string_view> names = telling_names({user_names_.begin(), timed + has_timed});
    if (has_timed && names.size() > 1) names.pop_back();
    if (!has_timed) names.resize(std::min(names.size(), most_without_function));
    if (names.size() > 3) names = {names.front(), "...", names.end()[-2], names.back()};
    return printable(fmt::to_string(fmt::join(names, " <- ")));
  }

  void take_wait(const resolve::SampleView& wait) {
    perfdata::Sample part = wait.sample;
    const resolve::SampleView view{part, wait.event, wait.thread, wait.worker};
    const uint64_t lock = lock_.value(wait);
    for (part.time = perfdata::wait_start(wait.sample); part.time < wait.sample.time;) {
      const uint64_t end = std::min(wait.sample.time, waker_.next_change(wait.sample, part.time));
      Activity activity{Activity::Kind::runnable};
      if (perfdata::decode_wait_part(wait.sample, part.time).waker.kind != perfdata::Waker::Kind::preempted)
        activity = {Activity::Kind::waiting, user_place(), lock ? lock_.describe(lock).text : "",
                    waker_text(waker_.value(view))};
      add(std::move(activity), part.tid, wait.sample.time, end - part.time);
      part.time = end;
    }
  }

  // Without the thread's id, as all the threads of a pool do alike, and without the outer frames.
  const std::string& waker_text(uint64_t waker) {
    constexpr size_t frames_shown = 3;
    const auto [known, is_new] = waker_texts_.try_emplace(waker);
    if (!is_new) return known->second;
    const std::string whole = waker_.describe(waker).text;
    std::string_view rest = whole;
    std::string& text = known->second;
    if (!rest.starts_with('[')) take_until(rest, ':');
    text = rest.substr(0, std::min(rest.find("  "), rest.find(" [held up by")));
    rest.remove_prefix(
        std::min(rest.size(), rest.find("  ") == rest.npos || rest.starts_with('[') ? rest.npos : rest.find("  ") + 2));
    std::vector<std::string_view> names;
    for (const std::string_view arrow = " <- "; !rest.empty(); rest.remove_prefix(rest.find(arrow) + arrow.size())) {
      names.push_back(plain_function_name(rest.substr(0, rest.find(arrow))));
      if (rest.find(arrow) == rest.npos) break;
    }
    names = telling_names(names);
    names.resize(std::min(names.size(), frames_shown));
    if (!names.empty()) text += fmt::format(" in {}", fmt::join(names, " <- "));
    return text;
  }

  void add(Activity activity, int32_t tid, uint64_t time, uint64_t length) {
    pieces.push_back(
        {tid, time, length, &*activities_.insert(std::move(activity)).first, timed_functions_in(user_names_)});
  }

  resolve::Recording& recording_;
  std::span<const FunctionLatency> latencies_;
  profile::SortKey waker_, lock_;
  std::vector<std::string_view> kernel_names_, user_names_;
  absl::flat_hash_map<uint64_t, std::string> waker_texts_;
  std::set<Activity> activities_;
};

// Waits are measured, so the rest of the call ran. The samples say only where.
void share_out_time(ExplainedCall& call, std::span<const TimePiece> pieces, bool is_goroutine) {
  const auto by_end = [](const TimePiece& piece) { return std::pair(piece.tid, piece.time); };
  const std::span<const TimePiece> within(
      std::ranges::upper_bound(pieces, std::pair<int32_t, uint64_t>(call.kept.tid, call.kept.start), {}, by_end),
      std::ranges::upper_bound(pieces, std::pair<int32_t, uint64_t>(call.kept.tid, call.kept.end), {}, by_end));
  TimeByActivity sampled;
  uint64_t sampled_time = 0, left = call.length();
  for (const TimePiece& piece : within) {
    if (is_goroutine && (piece.functions >> call.kept.function & 1) == 0) continue;
    if (piece.activity->kind == Activity::Kind::running) {
      sampled[*piece.activity] += piece.length;
      sampled_time += piece.length;
    } else {
      call.times[*piece.activity] += std::min(left, piece.length);
      left -= std::min(left, piece.length);
    }
  }
  // A thread goes on with other goroutines, so there only the samples tell how long this one ran.
  constexpr uint64_t two_samples = 2'000'000;
  call.running = is_goroutine && left > sampled_time + two_samples ? sampled_time : left;
  if (call.running < left) call.times[{Activity::Kind::parked}] += left - call.running;
  if (sampled_time == 0 && call.running != 0) call.times[{}] += call.running;
  for (const auto& [activity, time] : sampled)
    call.times[activity] += static_cast<uint64_t>(static_cast<double>(call.running) * static_cast<double>(time) /
                                                  static_cast<double>(sampled_time));
}

void add_to_group(CallGroup& group, const ExplainedCall& call) {
  ++group.count;
  group.total_time += call.length();
  for (const auto& [activity, time] : call.times) group.times[activity] += time;
}

// Calls that are shorter than the time between samples mostly have none, and ran where the others did.
void place_unsampled_running(CallGroup& group) {
  const auto is_placed = [](const auto& entry) {
    return entry.first.kind == Activity::Kind::running && !entry.first.place.empty();
  };
  double placed = 0;
  for (const auto& entry : group.times) placed += is_placed(entry) ? static_cast<double>(entry.second) : 0;
  if (placed == 0 || !group.times.contains({})) return;
  const double scale = 1 + static_cast<double>(group.times.extract(Activity()).mapped()) / placed;
  for (auto& entry : group.times) {
    if (is_placed(entry)) entry.second = static_cast<uint64_t>(static_cast<double>(entry.second) * scale);
  }
}

// Of those that were kept, which must be the slowest first.
void choose_slow_calls(FunctionLatency& latency, uint64_t threshold, std::vector<ExplainedCall> calls) {
  const profile::LatencyHistogram& times = latency.counts.times;
  latency.slow_from = threshold;
  if (threshold == 0) {
    latency.slow_count = (times.count() + 99) / 100;
    latency.slow_from =
        profile::LatencyHistogram::start_of(times.bucket_of_rank(times.count() - latency.slow_count + 1));
  }
  for (ExplainedCall& call : calls) {
    const bool is_slow =
        call.length() >= latency.slow_from && (threshold != 0 || latency.slow_calls.size() < latency.slow_count);
    if (is_slow || call.kept.is_drawn) add_to_group(is_slow ? latency.slow : latency.ordinary, call);
    if (is_slow) latency.slow_calls.push_back(std::move(call));
  }
  if (threshold != 0) {
    for (const auto& [bucket, count] : times.buckets())
      latency.slow_count += profile::LatencyHistogram::start_of(bucket) >= threshold ? count : 0;
    latency.slow_count = std::max<uint64_t>(latency.slow_count, latency.slow_calls.size());
  }
  place_unsampled_running(latency.slow);
  place_unsampled_running(latency.ordinary);
}

}  // namespace

Result<> explain_calls(resolve::Recording& recording, std::span<const KeptCall> kept, uint64_t slow_threshold,
                       std::span<FunctionLatency> latencies) {
  CallReader reader(recording, latencies, kept.size(), SONDE_TRY(profile::make_waker_key(recording)),
                    SONDE_TRY(profile::make_lock_key(recording)));
  std::mutex mutex;
  const resolve::SampleFilter all;
  SONDE_TRY(recording.run({.take = [&](resolve::Records records, resolve::Worker& worker) {
    const std::lock_guard lock(mutex);
    resolve::for_each_sample_view(records, worker, all, resolve::Lookahead::Reach::whole_stack,
                                  std::bind_front(&CallReader::take, &reader), [] {});
  }}));
  std::ranges::sort(reader.pieces, {}, [](const TimePiece& piece) { return std::pair(piece.tid, piece.time); });

  std::vector<std::vector<ExplainedCall>> calls(latencies.size());
  for (size_t index = 0; index < kept.size(); ++index) {
    FunctionLatency& latency = latencies[kept[index].function];
    const probe::TimedFunction& function = *latency.function;
    ExplainedCall& call =
        calls[kept[index].function].emplace_back(ExplainedCall{kept[index], std::move(reader.stacks[index])});
    // The exit may have been seen in the caller, or in a function that this one jumped to.
    if (!call.stack.empty() && call.kept.is_on_return && function.key != by_thread)
      call.stack.erase(call.stack.begin());
    if (!call.stack.empty()) call.stack.insert(call.stack.begin(), function.name);
    share_out_time(call, reader.pieces, function.key == by_goroutine);
    latency.counts.longest = std::max(latency.counts.longest, call.length());
  }
  for (size_t function = 0; function < latencies.size(); ++function) {
    std::ranges::stable_sort(calls[function], std::greater(), &ExplainedCall::length);
    choose_slow_calls(latencies[function], slow_threshold, std::move(calls[function]));
  }
  return {};
}

}  // namespace sonde::features
