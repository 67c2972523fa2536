// Chrome's trace events, for Perfetto's viewer: each thread's stacks over time, as nested slices.
#include <fmt/format.h>

#include "base/json_writer.h"
#include "features/export/exporters.h"

namespace sonde::features {
namespace {

// A frame that neighbouring samples share is one slice.
class ThreadSlices {
 public:
  ThreadSlices(Output& out, JsonWriter& json, const profile::StackProfile& profile, const profile::StackThread& thread)
      : out_(out), json_(json), profile_(profile), thread_(thread) {}

  void add(const profile::TimedSample& sample, uint64_t length) {
    // A sample may come a little late, and the thread has run all the while.
    const bool follows = !open_.empty() && sample.time <= end_ + std::min(length, last_length_) / 2;
    profile_.list_frames(sample.node, stack_);
    size_t shared = 0;
    while (follows && shared < std::min(open_.size(), stack_.size()) && open_[shared].frame == stack_[shared]) ++shared;
    if (profile_.events[sample.event].is_waiting) shared = std::min(shared, stack_.size() - 1);  // A slice of its own.
    if (follows) end_ = sample.time;
    close_down_to(shared);
    for (size_t depth = shared; depth < stack_.size(); ++depth) open_.push_back({stack_[depth], sample.time});
    ++open_.back().samples;
    end_ = sample.time + length;
    last_length_ = length;
  }

  void finish() {
    close_down_to(0);
    // Viewers nest slices of the same start and length in the order of the file.
    std::ranges::reverse(closed_);
    std::ranges::stable_sort(closed_, {}, &Slice::start);
    for (const Slice& slice : closed_) write(slice);
  }

 private:
  struct Slice {
    uint32_t frame;
    uint64_t start, end = 0, samples = 0;
  };

  void close_down_to(size_t depth) {
    while (open_.size() > depth) {
      Slice slice = open_.back();
      open_.pop_back();
      if (!open_.empty()) open_.back().samples += slice.samples;
      slice.end = end_;
      closed_.push_back(slice);
    }
  }

  void write(const Slice& slice) {
    constexpr std::string_view categories[] = {"user", "kernel", "jit", "wait", "label"};
    const profile::StackFrame& frame = profile_.frames[slice.frame];
    const auto microseconds = [](uint64_t time) { return fmt::format("{}.{:03}", time / 1000, time % 1000); };
    json_.new_line().begin_object().member("ph", "X").member("name", frame.name);
    json_.member("cat", categories[static_cast<size_t>(frame.kind)])
        .member("pid", thread_.pid)
        .member("tid", thread_.tid);
    json_.key("ts").verbatim(microseconds(slice.start)).key("dur").verbatim(microseconds(slice.end - slice.start));
    json_.key("args").begin_object().member("samples", slice.samples);
    if (!frame.binary.empty()) json_.member("binary", frame.binary);
    json_.end_object().end_object().send(out_);
  }

  Output& out_;
  JsonWriter& json_;
  const profile::StackProfile& profile_;
  const profile::StackThread& thread_;
  std::vector<Slice> open_, closed_;
  std::vector<uint32_t> stack_;
  uint64_t end_ = 0, last_length_ = 0;
};

// For samples that stand for no time: the median of the gaps between them.
uint64_t usual_sample_gap(std::span<const profile::TimedSample> samples) {
  std::vector<uint64_t> gaps;
  for (size_t i = 1; i < samples.size(); ++i) gaps.push_back(samples[i].time - samples[i - 1].time);
  if (gaps.empty()) return 1000;
  const auto middle = gaps.begin() + static_cast<ptrdiff_t>((gaps.size() - 1) / 2);
  std::ranges::nth_element(gaps, middle);
  return std::max<uint64_t>(*middle, 1);
}

void add_trace_name(JsonWriter& json, std::string_view kind, const profile::StackThread& thread,
                    std::string_view name) {
  json.new_line()
      .begin_object()
      .member("ph", "M")
      .member("name", kind)
      .member("pid", thread.pid)
      .member("tid", thread.tid);
  json.key("args").begin_object().member("name", name).end_object().end_object();
}

}  // namespace

void write_chrome(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure,
                  const Labels& labels) {
  // A thread that was renamed has one track, under the name that it had last.
  std::map<std::pair<int32_t, int32_t>, std::vector<size_t>> tracks;
  for (size_t i = 0; i < profile.samples.size(); ++i) {
    if (!profile.samples[i].empty()) tracks[{profile.threads[i].pid, profile.threads[i].tid}].push_back(i);
  }
  JsonWriter json;
  json.begin_object().member("displayTimeUnit", "ms").key("otherData").begin_object();
  Labels facts = labels;
  facts.insert({{"title", profile.origin.title}, {"event", measure.name}});
  for (const auto& [key, value] : facts) json.member(key, value);
  json.end_object().key("traceEvents").begin_array();
  for (int32_t named_pid = INT32_MIN; const auto& [ids, parts] : tracks) {
    std::vector<profile::TimedSample> samples;
    for (const size_t part : parts) {
      std::ranges::copy_if(profile.samples[part], std::back_inserter(samples), [&](const profile::TimedSample& sample) {
        return sample.time != 0 && measure.of(sample) > 0;
      });
    }
    if (samples.empty()) continue;
    std::ranges::stable_sort(samples);
    const profile::StackThread& thread =
        profile.threads[std::ranges::max(parts, {}, [&](size_t part) { return profile.samples[part].back().time; })];
    if (std::exchange(named_pid, thread.pid) != thread.pid || thread.pid == thread.tid)
      add_trace_name(json, "process_name", thread, thread.command_line.empty() ? thread.name : thread.command_line);
    add_trace_name(json, "thread_name", thread, thread.name);

    const bool is_time = measure.unit == profile::StackUnit::nanoseconds;
    const uint64_t usual_gap = is_time ? 0 : usual_sample_gap(samples);
    ThreadSlices slices(out, json, profile, thread);
    for (const profile::TimedSample& sample : samples)
      slices.add(sample, is_time ? static_cast<uint64_t>(std::min(measure.of(sample), 0x1p62)) : usual_gap);
    slices.finish();
  }
  json.end_array().end_object().send_line(out);
}

}  // namespace sonde::features
