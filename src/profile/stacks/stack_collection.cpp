#include "profile/stacks/stack_collection.h"

#include <malloc.h>

#include <fmt/format.h>

#include "base/text.h"
#include "profile/event_groups.h"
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
    const bool is_time = event.is_waiting || (attr.type == perfdata::event_type::software &&
                                              attr.config <= perfdata::software_event::task_clock);
    if (perfdata::heap_view_of(metadata.events[i])) event.bytes_per_sample = std::max<uint64_t>(attr.sample_period, 1);
    event.unit = is_time ? StackUnit::nanoseconds : event.bytes_per_sample ? StackUnit::bytes : StackUnit::count;
    if (wall && wall->counts(i))
      event.wall = is_time ? StackRate{1, 0} : StackRate{0, static_cast<double>(wall->nanoseconds(i, {}))};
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

StackProfile::Origin describe_origin(const perfdata::Metadata& metadata, const StackProfile::Timeline& timeline) {
  using enum perfdata::Feature;
  const auto text = [&](perfdata::Feature feature) { return printable(metadata.features.text(feature)); };
  return {.title = printable(metadata.path),
          .host = text(hostname),
          .wall_time = wall_time_of(metadata, timeline),
          .file = metadata.path.starts_with("/proc/self/fd/") ? "" : printable(base_name(metadata.path)),
          .system = text(os_release).empty() ? "" : fmt::format("Linux {} {}", text(os_release), text(arch)),
          .processor = text(cpu_description)};
}

std::vector<uint64_t> heap_levels_by_slice(const perfdata::HeapSummary& heap, const StackProfile::Timeline& timeline) {
  std::vector<uint64_t> highest(timeline.slices);
  auto level = heap.levels.begin();
  uint64_t held = 0;
  for (; level != heap.levels.end() && level->time < timeline.start; ++level) held = level->bytes;
  for (uint32_t slice = 0; slice < timeline.slices; ++slice) {
    highest[slice] = held;
    for (; level != heap.levels.end() && (level->time - timeline.start) / timeline.slice_length == slice; ++level)
      highest[slice] = std::max(highest[slice], held = level->bytes);
  }
  return highest;
}

StackFrame::Kind kind_of_frame(const resolve::FrameKey& key) {
  if (key.dso ? key.dso->in_kernel() : key.mode == perfdata::CpuMode::kernel) return StackFrame::Kind::kernel;
  // `inject --jit` makes a file of each generated function.
  if (key.dso && (key.dso->kind() == resolve::Dso::Kind::generated || key.dso->short_name().starts_with("jitted-")))
    return StackFrame::Kind::generated;
  return StackFrame::Kind::user;
}

// The words of a context, after the event.
enum ThreadWord : uint8_t { task_word = 1, name_word, command_line_word };

std::vector<SortKey> thread_keys(const resolve::Machine& machine) {
  using View = const resolve::SampleView&;
  return {{.value =
               [](View view) {
                 return uint64_t{static_cast<uint32_t>(view.thread.pid)} << 32 | static_cast<uint32_t>(view.thread.tid);
               }},
          {.value = [](View view) { return reinterpret_cast<uintptr_t>(view.thread.name); }},
          {.value = [&machine](View view) {
            return reinterpret_cast<uintptr_t>(machine.command_line(view.thread.pid, view.worker.resolver.moment()));
          }}};
}

// Symbolizes what the workers have counted, and joins it in one tree.
class StackJoiner {
 public:
  StackJoiner(const Query& query, StackDetails details, resolve::Recording& recording)
      : query_(query),
        details_(details),
        recording_(recording),
        frames_(recording.frames()),
        runs_by_frame_(frames_.size(), no_run) {
    builder_.profile.events = list_stack_events(recording.metadata());
  }

  CollectedStacks join(std::vector<Histogram> histograms) && {
    settle_time_and_periods(histograms);
    if (recording_.heap())
      builder_.profile.heap_levels = heap_levels_by_slice(*recording_.heap(), builder_.profile.timeline);
    symbolize(histograms);
    std::vector<MissingSymbols> missing_symbols = find_missing_symbols(histograms, frames_);
    size_t counts = 0;
    for (const Histogram& histogram : histograms) counts += histogram.weights.entries().size();
    builder_.profile.counts.reserve(counts);
    const bool has_each_time = have_each_time(histograms);
    for (; !histograms.empty(); histograms.pop_back()) add(histograms.back(), has_each_time);
    builder_.profile.origin = describe_origin(recording_.metadata(), builder_.profile.timeline);
    return {std::move(builder_).finish(), std::move(missing_symbols), std::move(places_)};
  }

 private:
  static constexpr uint32_t no_run = UINT32_MAX;
  struct Call {
    uint32_t node;
    uint32_t run;

    bool operator==(const Call&) const = default;
    uint32_t hash() const { return hash_words(node, run); }
  };

  void settle_time_and_periods(std::span<const Histogram> histograms) {
    for (const Histogram& histogram : histograms) {
      if (!histogram.slicer.empty()) slicer_.include(histogram.slicer.first, histogram.slicer.last);
    }
    if (!slicer_.empty()) {
      const uint64_t first = slicer_.slice_at(slicer_.first);
      builder_.profile.timeline = {slicer_.first, slicer_.last, first << slicer_.shift, uint64_t{1} << slicer_.shift,
                                   static_cast<uint32_t>(slicer_.slice_at(slicer_.last) - first + 1)};
    }
    for (size_t event = 0; event < builder_.profile.events.size(); ++event) {
      uint64_t min_period = UINT64_MAX, max_period = 0;
      for (const Histogram& histogram : histograms) {
        min_period = std::min(min_period, histogram.events[event].min_period);
        max_period = std::max(max_period, histogram.events[event].max_period);
      }
      builder_.profile.events[event].has_one_period = min_period >= max_period;
    }
  }

  bool have_each_time(std::span<const Histogram> histograms) const {
    size_t samples = 0;
    for (const Histogram& histogram : histograms) samples += histogram.timed_entries.size();
    return std::ranges::all_of(histograms, &Histogram::has_each_time) &&
           (query_.time == Query::Time::of_each_sample || samples <= query_.most_timed_samples);
  }

  void add(Histogram& histogram, bool has_each_time) {
    std::vector<uint32_t> callers(histogram.stacks.size());
    for (uint32_t stack = 0; stack < callers.size(); ++stack) {
      const std::span<const resolve::FrameId> run = histogram.stacks[stack];
      for (size_t i = run.size(); i-- > 0;) callers[stack] = descend(callers[stack], run[i]);
    }
    std::vector<StackCount> contexts;
    contexts.reserve(histogram.contexts.size());
    for (uint32_t id = 0; id < histogram.contexts.size(); ++id)
      contexts.push_back(read_context(histogram.contexts[id], histogram.slicer));
    const auto node_of = [&](const Histogram::EntryKey& key) {
      const bool is_waiting = builder_.profile.events[contexts[key.context].event].is_waiting;
      const uint32_t node = key.callers == Histogram::no_stack ? descend(0, key.sampled)
                            : is_waiting                       ? descend(callers[key.callers], key.innermost)
                                         : descend_to_sampled(callers[key.callers], key, histogram.stacks[key.callers]);
      return is_waiting && details_.marks_waiting ? builder_.child(node, builder_.frame(waiting_frame)) : node;
    };

    histogram.weights.take_entries().drain([&](const std::pair<Histogram::EntryKey, Weight>& entry) {
      const auto& [key, weight] = entry;
      StackCount& count = builder_.profile.counts.emplace_back(contexts[key.context]);
      count.node = node_of(key);
      count.samples = weight.samples;
      count.period = weight.period;
    });

    if (!has_each_time) return;
    std::vector<std::vector<TimedSample>>& samples = builder_.profile.samples;
    samples.resize(builder_.profile.threads.size());
    std::vector<size_t> more(samples.size());
    for (const Histogram::TimedEntry& entry : histogram.timed_entries) ++more[contexts[entry.key.context].thread];
    for (size_t thread = 0; thread < more.size(); ++thread)
      samples[thread].reserve(samples[thread].size() + more[thread]);
    for (; !histogram.timed_entries.empty(); histogram.timed_entries.pop_front()) {
      constexpr size_t between_trims = 1 << 17;
      if (histogram.timed_entries.size() % between_trims == 0) ::malloc_trim(0);  // They lay in the workers' heaps.
      const auto& [time, period, key] = histogram.timed_entries.front();
      samples[contexts[key.context].thread].push_back({time, period, node_of(key), contexts[key.context].event});
    }
  }

  StackCount read_context(std::span<const uint64_t> context, const TimeSlicer& own) {
    const auto* name = reinterpret_cast<const std::string*>(context[name_word]);
    const auto* command_line = reinterpret_cast<const std::string*>(context[command_line_word]);
    StackCount count{.thread = builder_.thread(
                         {name->empty() ? "[unnamed]" : printable(*name),
                          static_cast<int32_t>(context[task_word] >> 32), static_cast<int32_t>(context[task_word]),
                          details_.command_lines && command_line ? printable(*command_line) : ""}),
                     .event = static_cast<uint32_t>(context.front())};
    if (query_.time == Query::Time::in_slices && context.back() != TimeSlicer::no_slice)
      count.slice = (context.back() >> (slicer_.shift - own.shift)) - slicer_.slice_at(slicer_.first);
    return count;
  }

  // A precise event's call chain is taken a little after its address, when a call or a return may have come between.
  // The stack must end in the sampled function all the same, since that has the Self.
  uint32_t descend_to_sampled(uint32_t node, const Histogram::EntryKey& key,
                              std::span<const resolve::FrameId> callers) {
    const auto is_sampled_function = [&](resolve::FrameId frame) {
      return frames_[frame].dso == frames_[key.sampled].dso && frames_.function(frame) == frames_.function(key.sampled);
    };
    if (key.innermost == key.sampled || is_sampled_function(key.innermost))
      return descend(node, query_.keeps_addresses ? key.sampled : key.innermost);
    if (!callers.empty() && is_sampled_function(callers.front())) return node;
    return descend(descend(node, key.innermost), key.sampled);
  }

  uint32_t descend(uint32_t node, resolve::FrameId frame) {
    const uint32_t run = runs_by_frame_[static_cast<size_t>(frame)];
    uint32_t& end = calls_[{node, run}];
    if (end == 0) {
      for (const uint32_t each : runs_[run]) node = builder_.child(node, each);
      end = node;
    }
    return end;
  }

  // The innermost first. Without addresses, they say nothing of the source.
  void list_sites(resolve::FrameId frame, std::vector<resolve::Site>& sites) const {
    sites.assign(1, {frames_.function(frame)});
    if (!frames_[frame].dso || (!query_.inlines && !query_.keeps_addresses)) return;
    const std::span<const resolve::Site> all = frames_.sites(frame);
    sites.assign(query_.inlines ? all.begin() : all.end() - 1, all.end());
  }

  void symbolize(std::span<const Histogram> histograms) {
    std::vector<resolve::FrameId> used;
    const auto use = [&](resolve::FrameId frame) {
      if (std::exchange(runs_by_frame_[static_cast<size_t>(frame)], 0) == no_run) used.push_back(frame);
    };
    for (const Histogram& histogram : histograms) {
      std::ranges::for_each(histogram.stacks.runs().items(), use);
      for (const auto& [key, weight] : histogram.weights.entries()) {
        use(key.sampled);
        if (key.callers != Histogram::no_stack) use(key.innermost);
      }
    }
    recording_.pool().for_each_of(used.size(), [&](size_t index) {
      std::vector<resolve::Site> sites;
      list_sites(used[index], sites);
      for (const resolve::Site& site : sites) {
        if (site.function) site.function->name();  // Demangles it.
      }
    });
    std::vector<uint32_t> run;
    std::vector<resolve::Site> sites;
    for (const resolve::FrameId frame : used) {
      list_sites(frame, sites);
      run.clear();
      for (size_t i = sites.size(); i-- > 0;) run.push_back(frame_of(frames_[frame], sites[i]));
      if (details_.lists_places) {
        for (const uint32_t each : run) places_.try_emplace(builder_.profile.frames[each], frame);
      }
      runs_by_frame_[static_cast<size_t>(frame)] = runs_.intern(run);
    }
  }

  uint32_t frame_of(const resolve::FrameKey& key, const resolve::Site& site) {
    if (query_.keeps_addresses || !site.function) return make_frame(key, site);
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
    if (site.function) {
      frame.name = site.function->name();
      frame.is_inlined = site.function->is_inlined();
      if (query_.keeps_addresses) frame.symbol = site.function->identity().stored_name;
    } else if (key.dso) {
      frame.name = made_name = fmt::format(fmt::runtime(frame.binary.starts_with('[') ? "{}" : "[{}]"), frame.binary);
    }
    if (query_.keeps_addresses && key.dso) {
      frame.file = file = printable(site.file);
      frame.line = site.line;
      frame.address = raw(key.offset) - key.is_return;
    }
    return builder_.frame(frame);
  }

  const Query& query_;
  StackDetails details_;
  resolve::Recording& recording_;
  const resolve::FrameTable& frames_;
  StackProfileBuilder builder_;
  TimeSlicer slicer_;
  RunInterner<uint32_t> runs_;  // What a frame is shown as: the builder's frames, the outermost first.
  std::vector<uint32_t> runs_by_frame_;
  absl::flat_hash_map<StackFrame, resolve::FrameId> places_;
  DenseMap<Call, uint32_t> calls_;  // The node that a run leads to.
  absl::flat_hash_map<const resolve::Function*, uint32_t> function_frames_;
  absl::flat_hash_map<const resolve::Dso*, std::array<std::string, 3>> binaries_;  // Name, path and build id.
};

}  // namespace

Result<CollectedStacks> collect_stacks(resolve::Recording& recording, Query query, StackDetails details,
                                       resolve::Pass pass) {
  // Left to itself malloc raises this as large tables are freed, and then keeps all that their successors outgrow.
  constexpr int mapped_from = 1 << 20;
  ::mallopt(M_MMAP_THRESHOLD, mapped_from);
  query.layout.keys = thread_keys(recording.machine());
  query.graphs = query.merges_frames = true;
  query.time = std::max(query.time, Query::Time::first_and_last);
  std::vector<Histogram> histograms = SONDE_TRY(count_samples(recording, query, std::move(pass)));
  return StackJoiner(query, details, recording).join(std::move(histograms));
}

}  // namespace sonde::profile
