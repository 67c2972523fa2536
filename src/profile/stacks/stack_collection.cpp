#include "profile/stacks/stack_collection.h"

#include <fmt/format.h>

#include "base/text.h"
#include "profile/event_groups.h"
#include "profile/missing_symbols.h"
#include "profile/wall_time.h"

namespace sonde::profile {
namespace {

std::vector<StackEvent> list_stack_events(const perfdata::Metadata& metadata) {
  const std::optional<WallTime> wall = WallTime::of(metadata.events);
  std::vector<StackEvent> events(metadata.events.size());
  for (uint32_t i = 0; i < events.size(); ++i) {
    const perfdata::Attr& attr = metadata.events[i].attr;
    StackEvent& event = events[i];
    event.name = printable(SampledModes::of(metadata.events[i]).marked(metadata.events[i].name));
    event.is_waiting = wall && wall->is_waiting(i);
    event.is_time = event.is_waiting || (attr.type == perfdata::event_type::software &&
                                         attr.config <= perfdata::software_event::task_clock);
    if (wall && wall->counts(i))
      event.wall = event.is_time ? StackRate{1, 0} : StackRate{0, static_cast<double>(wall->nanoseconds(i, {}))};
  }
  return events;
}

uint64_t wall_time_of(const perfdata::Metadata& metadata, const StackProfile::Timeline& timeline) {
  ByteReader clock = metadata.features.reader(perfdata::Feature::clock_data);
  clock.take(2 * sizeof(uint32_t));
  const auto wall = clock.read<uint64_t>();
  const auto reference = clock.read<uint64_t>();
  if (clock.ok()) return timeline.first == 0 ? wall : wall + (timeline.first - reference);
  // The file was last written when the recording ended.
  const uint64_t written = static_cast<uint64_t>(metadata.modified_time) * 1'000'000'000;
  return written - std::min(written, timeline.last - timeline.first);
}

StackFrame::Kind kind_of_frame(const resolve::FrameKey& key) {
  if (key.dso ? key.dso->in_kernel() : key.mode == perfdata::CpuMode::kernel) return StackFrame::Kind::kernel;
  // `inject --jit` makes a file of each generated function.
  if (key.dso && (key.dso->kind() == resolve::Dso::Kind::generated || key.dso->short_name().starts_with("jitted-")))
    return StackFrame::Kind::generated;
  return StackFrame::Kind::user;
}

// Names what the workers have counted, and joins it in one tree.
class StackJoiner {
 public:
  StackJoiner(const StackQuery& query, resolve::Recording& recording, std::vector<StackEvent> events)
      : query_(query), recording_(recording), frames_(recording.frames()) {
    builder_.profile.events = std::move(events);
  }

  CollectedStacks join(std::vector<StackCounter> counters) && {
    settle_time_and_periods(counters);
    size_t counts = 0;
    for (const StackCounter& counter : counters) counts += counter.amounts.entries().size();
    builder_.profile.counts.reserve(counts);
    for (; !counters.empty(); counters.pop_back()) add(counters.back());
    builder_.profile.origin = {printable(recording_.metadata().path),
                               printable(recording_.metadata().features.text(perfdata::Feature::hostname)),
                               wall_time_of(recording_.metadata(), builder_.profile.timeline)};
    return {std::move(builder_).finish(), rank_missing_symbols(missing_symbols_, all_samples_)};
  }

 private:
  struct Step {
    uint32_t node;
    uint32_t place;

    bool operator==(const Step&) const = default;
    uint32_t hash() const { return hash_words(node, place); }
  };

  void settle_time_and_periods(std::span<const StackCounter> counters) {
    for (const StackCounter& counter : counters) {
      if (!counter.slicer.empty()) slicer_.include(counter.slicer.first, counter.slicer.last);
    }
    if (!slicer_.empty()) {
      const uint64_t first = slicer_.number_of(slicer_.first);
      builder_.profile.timeline = {slicer_.first, slicer_.last, first << slicer_.shift, uint64_t{1} << slicer_.shift,
                                   static_cast<uint32_t>(slicer_.number_of(slicer_.last) - first + 1)};
    }
    for (size_t event = 0; event < builder_.profile.events.size(); ++event) {
      StackCounter::PeriodRange range;
      for (const StackCounter& counter : counters)
        range = {std::min(range.least, counter.periods[event].least),
                 std::max(range.most, counter.periods[event].most)};
      builder_.profile.events[event].has_one_period = range.least >= range.most;
    }
  }

  void add(StackCounter& counter) {
    const std::vector<uint32_t> places = name_places(counter.places);
    std::vector<uint32_t> callers(counter.stacks.size());
    for (uint32_t stack = 0; stack < callers.size(); ++stack) {
      const std::span<const uint32_t> run = counter.stacks[stack];
      for (size_t i = run.size(); i-- > 0;) callers[stack] = descend(callers[stack], places[run[i]]);
    }
    const auto node_of = [&](uint32_t event, uint32_t stack, uint32_t innermost) {
      const uint32_t node = descend(callers[stack], places[innermost]);
      const bool is_marked = query_.marks_waiting && builder_.profile.events[event].is_waiting;
      return is_marked ? builder_.child(node, builder_.frame(waiting_frame)) : node;
    };

    const std::vector<uint32_t> threads = name_threads(counter.sources);
    std::vector<uint64_t> place_samples(places.size());
    for (const auto& [key, amount] : counter.amounts.entries()) {
      const uint32_t event = counter.sources[key.source].event;
      builder_.profile.counts.push_back({node_of(event, key.callers, key.innermost), threads[key.source], event,
                                         slice_of(key.slice, counter.slicer), amount.samples, amount.period});
      place_samples[key.innermost] += amount.samples;
    }
    for (size_t place = 0; place < places.size(); ++place) note_sampled(counter.places[place], place_samples[place]);

    if (query_.time != StackQuery::Time::of_each_sample) return;
    builder_.profile.samples.resize(builder_.profile.threads.size());
    for (size_t source = 0; source < threads.size(); ++source) {
      const uint32_t event = counter.sources[source].event;
      std::vector<TimedSample>& samples = builder_.profile.samples[threads[source]];
      samples.reserve(samples.size() + counter.samples[source].size());
      for (const StackCounter::Sample& sample : std::exchange(counter.samples[source], {}))
        samples.push_back({sample.time, sample.period, node_of(event, sample.callers, sample.innermost), event});
    }
  }

  uint16_t slice_of(uint16_t mark, const TimeSlicer& own) const {
    if (mark == StackCount::no_slice) return mark;
    return (own.number_of_mark(mark) >> (slicer_.shift - own.shift)) - slicer_.number_of(slicer_.first);
  }

  uint32_t descend(uint32_t node, uint32_t place) {
    uint32_t& end = steps_[{node, place}];
    if (end == 0) {
      for (const uint32_t frame : places_[place]) node = builder_.child(node, frame);
      end = node;
    }
    return end;
  }

  std::vector<uint32_t> name_threads(std::span<const StackCounter::Source> sources) {
    std::vector<uint32_t> threads;
    threads.reserve(sources.size());
    for (const StackCounter::Source& source : sources) {
      threads.push_back(
          builder_.thread({source.name->empty() ? "[unnamed]" : printable(*source.name), source.pid, source.tid,
                           query_.command_lines && source.command_line ? printable(*source.command_line) : ""}));
    }
    return threads;
  }

  // The innermost first. Without addresses, they say nothing of the source.
  void list_sites(resolve::FrameId frame, std::vector<resolve::Site>& sites) const {
    sites.assign(1, {frames_.function(frame)});
    if (!frames_[frame].dso || (!query_.inlines && !query_.addresses)) return;
    const std::span<const resolve::Site> all = frames_.sites(frame);
    sites.assign(query_.inlines ? all.begin() : all.end() - 1, all.end());
  }

  // Returns their ids in places_.
  std::vector<uint32_t> name_places(std::span<const resolve::FrameId> places) {
    recording_.pool().for_each_of(places.size(), [&](size_t place) {
      std::vector<resolve::Site> sites;
      list_sites(places[place], sites);
      for (const resolve::Site& site : sites) {
        if (site.function) site.function->name();  // Demangles it.
      }
    });
    std::vector<uint32_t> ids, run;
    std::vector<resolve::Site> sites;
    ids.reserve(places.size());
    for (const resolve::FrameId frame : places) {
      list_sites(frame, sites);
      run.clear();
      for (size_t i = sites.size(); i-- > 0;) run.push_back(frame_of(frames_[frame], sites[i]));
      ids.push_back(places_.intern(run));
    }
    return ids;
  }

  uint32_t frame_of(const resolve::FrameKey& key, const resolve::Site& site) {
    if (query_.addresses || !site.function) return make_frame(key, site);
    const auto [known, is_new] = function_frames_.try_emplace(site.function);
    if (is_new) known->second = make_frame(key, site);
    return known->second;
  }

  uint32_t make_frame(const resolve::FrameKey& key, const resolve::Site& site) {
    StackFrame frame{.name = "[unknown]", .kind = kind_of_frame(key)};
    std::string made_name, file;
    if (key.dso) {
      const auto [known, is_new] = binaries_.try_emplace(key.dso);
      if (is_new)
        known->second = {printable(key.dso->short_name()), printable(key.dso->path()),
                         key.dso->identity().build_id.hex()};
      frame.binary = known->second[0];
      frame.path = known->second[1];
      frame.build_id = known->second[2];
    }
    if (site.function && site.function->has_name()) {
      frame.name = site.function->name();
      frame.is_inlined = site.function->is_inlined();
      if (query_.addresses) frame.symbol = site.function->identity().stored_name;
    } else if (site.function) {  // Its unwind entry shows where it starts.
      frame.name = made_name = fmt::format("{}+{:#x}", frame.binary, raw(site.function->identity().offset));
    } else if (key.dso) {
      frame.name = made_name = fmt::format(fmt::runtime(frame.binary.starts_with('[') ? "{}" : "[{}]"), frame.binary);
    }
    if (query_.addresses && key.dso) {
      frame.file = file = printable(site.file);
      frame.line = site.line;
      frame.address = raw(key.offset) - key.is_return;
    }
    return builder_.frame(frame);
  }

  void note_sampled(resolve::FrameId frame, uint64_t samples) {
    const resolve::Function* function = frames_.function(frame);
    all_samples_ += samples;
    if (samples > 0 && frames_[frame].dso && !(function && function->has_name()))
      missing_symbols_[frames_[frame].dso] += samples;
  }

  const StackQuery& query_;
  resolve::Recording& recording_;
  const resolve::FrameTable& frames_;
  StackProfileBuilder builder_;
  TimeSlicer slicer_;
  RunInterner<uint32_t> places_;    // Of the builder's frames, the outermost first.
  DenseMap<Step, uint32_t> steps_;  // The node that a place leads to.
  absl::flat_hash_map<const resolve::Function*, uint32_t> function_frames_;
  absl::flat_hash_map<const resolve::Dso*, std::array<std::string, 3>> binaries_;  // Name, path and build id.
  absl::flat_hash_map<const resolve::Dso*, uint64_t> missing_symbols_;
  uint64_t all_samples_ = 0;
};

}  // namespace

Result<CollectedStacks> collect_stacks(resolve::Recording& recording, const StackQuery& query,
                                       std::function<void(uint64_t, uint64_t)> progress) {
  const std::vector<StackEvent> events = list_stack_events(recording.metadata());
  std::vector<StackCounter> counters(recording.worker_count(), StackCounter(query, recording, events));
  const auto take = [&](resolve::Records records, resolve::Worker& worker) {
    counters[worker.index].add(records, worker);
  };
  SONDE_TRY(recording.run({.take = take, .progress = std::move(progress)}));
  return StackJoiner(query, recording, events).join(std::move(counters));
}

}  // namespace sonde::profile
