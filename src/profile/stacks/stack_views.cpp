#include "profile/stacks/stack_views.h"

#include <fmt/format.h>

#include "profile/matching.h"

namespace sonde::profile {
namespace {

std::string root_label(const StackThread& thread, StackRoots roots) {
  if (roots == StackRoots::none || thread.name.empty()) return {};
  if (roots == StackRoots::thread && thread.tid != 0)
    return fmt::format("{}-{}/{}", thread.name, thread.pid, thread.tid);
  const bool has_line = roots == StackRoots::command_line && !thread.command_line.empty();
  return std::string(has_line ? thread.command_line : thread.name);
}

// The sampled functions of each binary, or of each command.
BinaryFunctions sampled_functions(const StackProfile& profile, bool by_command) {
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, uint64_t> samples;
  for (const StackCount& count : profile.counts) {
    const StackFrame& frame = profile.frames[profile.nodes[count.node].frame];
    samples[{by_command ? profile.threads[count.thread].name : frame.binary, frame.name}] += count.samples;
  }
  BinaryFunctions functions;
  for (const auto& [key, count] : samples)
    functions[std::string(key.first)][matched_function_name(key.second)] += count;
  return functions;
}

std::string_view new_name(const BinaryMatches& matches, std::string_view name) {
  const auto found = matches.find(std::string(name));
  return found == matches.end() ? name : found->second;
}

class ProfileJoiner {
 public:
  // `binaries` and `commands` give the names to use in place of the profile's own.
  void add(const StackProfile& profile, bool is_baseline, const BinaryMatches& binaries,
           const BinaryMatches& commands) {
    std::vector<uint32_t> frames, threads, nodes(profile.nodes.size());
    frames.reserve(profile.frames.size());
    threads.reserve(profile.threads.size());
    for (const StackFrame& frame : profile.frames) frames.push_back(match(frame, new_name(binaries, frame.binary)));
    for (const StackThread& thread : profile.threads)
      threads.push_back(builder.thread({new_name(commands, thread.name)}));
    for (size_t node = 1; node < nodes.size(); ++node)
      nodes[node] = builder.child(nodes[profile.nodes[node].parent], frames[profile.nodes[node].frame]);

    const auto first_event = static_cast<uint32_t>(builder.profile.events.size());
    for (const StackEvent& event : profile.events) builder.profile.events.emplace_back(event).is_baseline = is_baseline;
    for (const StackCount& count : profile.counts) {
      builder.profile.counts.push_back({nodes[count.node], threads[count.thread], first_event + count.event,
                                        StackCount::no_slice, count.samples, count.period});
    }
  }

  StackProfileBuilder builder;

 private:
  // Folded stacks go by name alone, since only one side may have marks. The first frame lends its looks to the others.
  uint32_t match(StackFrame frame, std::string_view binary) {
    std::string name = matched_function_name(frame.name);
    // Code without a name goes by its binary, as its offsets do not last.
    if (!binary.empty() &&
        (name == fmt::format("[{}]", frame.binary) || name.starts_with(fmt::format("{}+0x", frame.binary))))
      name = fmt::format("[{}]", binary);
    if (!name.empty()) frame.name = name;
    frame.binary = binary;
    const auto [known, is_new] =
        known_.try_emplace({std::string(frame.name), std::string(binary), frame.is_inlined && !binary.empty()});
    if (is_new) known->second = builder.frame(frame);
    return known->second;
  }

  absl::flat_hash_map<std::tuple<std::string, std::string, bool>, uint32_t> known_;
};

}  // namespace

StackProfile with_roots(const StackProfile& profile, StackRoots roots) {
  StackProfileBuilder builder;
  builder.profile.origin = profile.origin;
  builder.profile.baseline_origin = profile.baseline_origin;
  builder.profile.events = profile.events;
  builder.thread({});
  std::vector<uint32_t> frames, bases;
  frames.reserve(profile.frames.size());
  bases.reserve(profile.threads.size());
  for (const StackFrame& frame : profile.frames) frames.push_back(builder.frame(frame));
  for (const StackThread& thread : profile.threads) {
    const std::string label = root_label(thread, roots);
    bases.push_back(label.empty() ? 0
                                  : builder.child(0, builder.frame({.name = label, .kind = StackFrame::Kind::label})));
  }

  // With the counts of one base together, each node is looked up once for each base.
  std::vector<StackCount> counts = profile.counts;
  std::ranges::stable_sort(counts, {}, [&](const StackCount& count) { return bases[count.thread]; });
  std::vector<uint32_t> copies(profile.nodes.size()), copied_for(profile.nodes.size(), UINT32_MAX), missing;
  for (StackCount& count : counts) {
    const uint32_t base = bases[count.thread];
    copies[0] = copied_for[0] = base;
    for (uint32_t node = count.node; copied_for[node] != base; node = profile.nodes[node].parent)
      missing.push_back(node);
    for (; !missing.empty(); missing.pop_back()) {
      const StackProfile::Node& node = profile.nodes[missing.back()];
      copies[missing.back()] = builder.child(copies[node.parent], frames[node.frame]);
      copied_for[missing.back()] = base;
    }
    count = {copies[count.node], 0, count.event, StackCount::no_slice, count.samples, count.period};
  }
  builder.profile.counts = std::move(counts);
  return std::move(builder).finish();
}

FunctionStacks without_addresses(const StackProfile& profile) {
  StackProfileBuilder builder;
  builder.profile.origin = profile.origin;
  builder.profile.timeline = profile.timeline;
  builder.profile.heap_levels = profile.heap_levels;
  builder.profile.events = profile.events;
  for (const StackThread& thread : profile.threads) builder.thread(thread);
  std::vector<uint32_t> frames, nodes(profile.nodes.size());
  frames.reserve(profile.frames.size());
  for (const StackFrame& frame : profile.frames)
    frames.push_back(builder.frame({frame.name, frame.binary, frame.kind, frame.is_inlined}));
  for (size_t node = 1; node < nodes.size(); ++node)
    nodes[node] = builder.child(nodes[profile.nodes[node].parent], frames[profile.nodes[node].frame]);

  std::vector<StackCount>& counts = builder.profile.counts;
  IdTable known;
  for (StackCount count : profile.counts) {
    count.node = nodes[count.node];
    const auto is_same = [&](uint32_t id) {
      return counts[id].node == count.node && counts[id].thread == count.thread && counts[id].event == count.event;
    };
    const uint32_t id =
        known.find_or_add(hash_words(count.node, uint64_t{count.thread} << 32 | count.event), is_same, [&] {
          counts.push_back({count.node, count.thread, count.event});
          return counts.size() - 1;
        });
    counts[id].samples += count.samples;
    counts[id].period += count.period;
  }
  StackProfile merged = std::move(builder).finish(nodes);
  return {std::move(merged), std::move(nodes)};
}

std::vector<bool> find_threads_that_hardly_ran(const StackProfile& profile, double share) {
  ThreadTimes times;
  for (const StackCount& count : profile.counts) {
    const StackEvent& event = profile.events[count.event];
    ThreadTime& time = times[profile.threads[count.thread].tid];
    (event.is_waiting ? time.waiting : time.running) +=
        static_cast<uint64_t>(event.wall.of(count.samples, count.period));
  }
  const absl::flat_hash_set<int32_t> tids = threads_that_hardly_ran(times, share);
  std::vector<bool> idle;
  idle.reserve(profile.threads.size());
  for (const StackThread& thread : profile.threads) idle.push_back(tids.contains(thread.tid));
  return idle;
}

void drop_threads(StackProfile& profile, const std::vector<bool>& dropped) {
  std::erase_if(profile.counts, [&](const StackCount& count) { return dropped[count.thread]; });
  for (size_t thread = 0; thread < profile.samples.size(); ++thread) {
    if (dropped[thread]) profile.samples[thread].clear();
  }
}

BinaryMatches match_binaries(const StackProfile& before, const StackProfile& after) {
  return match_binaries(sampled_functions(before, false), sampled_functions(after, false));
}

BinaryMatches match_commands(const StackProfile& before, const StackProfile& after) {
  return match_binaries(sampled_functions(before, true), sampled_functions(after, true));
}

StackProfile join_for_comparison(const StackProfile& before, const StackProfile& after) {
  ProfileJoiner joiner;
  joiner.builder.profile.origin = after.origin;
  joiner.builder.profile.baseline_origin = before.origin;
  joiner.add(after, false, {}, {});
  joiner.add(before, true, match_binaries(before, after), match_commands(before, after));
  return std::move(joiner.builder).finish();
}

}  // namespace sonde::profile
