#include "profile/stacks/stack_profile.h"

#include <algorithm>
#include <numeric>

namespace sonde::profile {
namespace {

// Returns each item's new place.
template <typename T>
std::vector<uint32_t> sort_and_rank(std::vector<T>& items) {
  std::vector<uint32_t> order(items.size()), ranks(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](uint32_t a, uint32_t b) { return items[a] < items[b]; });
  std::vector<T> sorted;
  sorted.reserve(items.size());
  for (const uint32_t index : order) {
    ranks[index] = sorted.size();
    sorted.push_back(items[index]);
  }
  items = std::move(sorted);
  return ranks;
}

void add_up_equal_counts(std::vector<StackCount>& counts, size_t node_count) {
  const auto key = [](const StackCount& count) {
    return std::pair(uint64_t{count.node} << 32 | count.thread, uint64_t{count.event} << 16 | count.slice);
  };
  // First by node without comparing, which leaves only short sorts.
  std::vector<size_t> ends(node_count + 1);
  for (const StackCount& count : counts) ++ends[count.node + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const StackCount& count : std::exchange(counts, std::vector<StackCount>(counts.size())))
    counts[ends[count.node]++] = count;
  for (size_t start = 0; const size_t end : ends)
    std::ranges::sort(std::span(counts).first(end).subspan(std::exchange(start, end)), {}, key);

  size_t kept = 0;
  for (const StackCount& count : counts) {
    if (kept > 0 && key(counts[kept - 1]) == key(count)) {
      counts[kept - 1].samples += count.samples;
      counts[kept - 1].period += count.period;
    } else {
      counts[kept++] = count;
    }
  }
  counts.resize(kept);
}

}  // namespace

const StackFrame& StackProfile::self_frame(const StackCount& count) const {
  const StackFrame* in_kernel = nullptr;
  for (uint32_t node = count.node; node != 0; node = nodes[node].parent) {
    const StackFrame& frame = frames[nodes[node].frame];
    if (frame.is_inlined) continue;
    if (!events[count.event].is_waiting || frame.kind != StackFrame::Kind::kernel) return frame;
    if (!in_kernel) in_kernel = &frame;
  }
  return in_kernel ? *in_kernel : frames[nodes[count.node].frame];
}

void StackProfile::list_frames(uint32_t node, std::vector<uint32_t>& stack) const {
  stack.clear();
  for (; node != 0; node = nodes[node].parent) stack.push_back(nodes[node].frame);
  std::ranges::reverse(stack);
}

uint32_t StackProfileBuilder::frame(const StackFrame& frame) {
  if (const auto known = frames_.find(frame); known != frames_.end()) return known->second;
  StackFrame& kept = profile.frames.emplace_back(frame);
  for (std::string_view* text : {&kept.name, &kept.binary, &kept.path, &kept.build_id, &kept.symbol, &kept.file})
    *text = keep(*text);
  return frames_[kept] = profile.frames.size() - 1;
}

uint32_t StackProfileBuilder::thread(const StackThread& thread) {
  if (const auto known = threads_.find(thread); known != threads_.end()) return known->second;
  profile.threads.push_back({keep(thread.name), thread.pid, thread.tid, keep(thread.command_line)});
  return threads_[profile.threads.back()] = profile.threads.size() - 1;
}

uint32_t StackProfileBuilder::child(uint32_t parent, uint32_t frame) {
  std::vector<StackProfile::Node>& nodes = profile.nodes;
  return children_.find_or_add(
      hash_words(parent, frame), [&](uint32_t id) { return nodes[id].parent == parent && nodes[id].frame == frame; },
      [&] {
        nodes.push_back({parent, frame});
        return nodes.size() - 1;
      });
}

// Returns each node's new place. A node is always made after its parent, so no walk of the tree is needed.
std::vector<uint32_t> StackProfileBuilder::order_nodes(std::span<const uint32_t> frame_ranks) {
  const std::vector<StackProfile::Node> nodes = std::move(profile.nodes);
  std::vector<uint32_t> sizes(nodes.size(), 1);
  for (size_t node = nodes.size() - 1; node > 0; --node) sizes[nodes[node].parent] += sizes[node];

  // Taking the nodes by their frames takes each node's children in order.
  std::vector<uint32_t> starts(frame_ranks.size() + 1), by_frame(nodes.size() - 1);
  for (size_t node = 1; node < nodes.size(); ++node) ++starts[frame_ranks[nodes[node].frame] + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t node = 1; node < nodes.size(); ++node) by_frame[starts[frame_ranks[nodes[node].frame]]++] = node;
  std::vector<uint32_t> places(nodes.size()), taken(nodes.size(), 1);
  for (const uint32_t node : by_frame) {
    places[node] = taken[nodes[node].parent];  // From its parent's, so far.
    taken[nodes[node].parent] += sizes[node];
  }

  profile.nodes.assign(nodes.size(), {});
  for (size_t node = 1; node < nodes.size(); ++node) {
    places[node] += places[nodes[node].parent];
    profile.nodes[places[node]] = {places[nodes[node].parent], frame_ranks[nodes[node].frame]};
  }
  return places;
}

StackProfile StackProfileBuilder::finish(std::span<uint32_t> renumbered) && {
  frames_ = {};
  children_ = {};
  const std::vector<uint32_t> nodes = order_nodes(sort_and_rank(profile.frames));
  const std::vector<uint32_t> threads = sort_and_rank(profile.threads);
  for (uint32_t& node : renumbered) node = nodes[node];
  for (StackEvent& event : profile.events) event.samples = event.period = 0;
  for (StackCount& count : profile.counts) {
    count.node = nodes[count.node];
    count.thread = threads[count.thread];
    profile.events[count.event].samples += count.samples;
    profile.events[count.event].period += count.period;
  }
  add_up_equal_counts(profile.counts, profile.nodes.size());

  std::vector<std::vector<TimedSample>> samples(profile.samples.empty() ? 0 : threads.size());
  for (size_t thread = 0; thread < profile.samples.size(); ++thread) {
    std::vector<TimedSample>& moved = samples[threads[thread]] = std::move(profile.samples[thread]);
    for (TimedSample& sample : moved) sample.node = nodes[sample.node];
    std::ranges::stable_sort(moved);  // A merge sort, as they come in long runs.
  }
  profile.samples = std::move(samples);
  return std::move(profile);
}

}  // namespace sonde::profile
