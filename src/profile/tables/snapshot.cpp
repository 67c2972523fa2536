#include "profile/tables/snapshot.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "profile/tables/build_tables.h"

namespace sonde::profile {
namespace {

// Rounding each weight alone would favour code whose samples fall on few addresses, so what is cut off is carried on.
class WeightScaler {
 public:
  explicit WeightScaler(double share) : share_(share) {}

  Weight operator()(const Weight& weight) {
    if (share_ == 1) return weight;
    return {scale(weight.period, owed_[0]), scale(weight.samples, owed_[1]), scale(weight.latency, owed_[2])};
  }

 private:
  uint64_t scale(uint64_t value, double& owed) const {
    double whole = 0;
    owed = std::modf(static_cast<double>(value) * share_ + owed, &whole);
    return static_cast<uint64_t>(whole);
  }

  double share_;
  std::array<double, 3> owed_{0.5, 0.5, 0.5};
};

std::vector<SampledCode> list_sampled_code(std::span<const Histogram> histograms, const resolve::FrameTable& frames) {
  absl::flat_hash_map<std::pair<resolve::FrameId, uint32_t>, Weight> weights;
  for (const Histogram& histogram : histograms) {
    for (const auto& [key, weight] : histogram.weights.entries())
      weights[{key.sampled, static_cast<uint32_t>(histogram.contexts[key.context][0])}] += weight;
  }
  std::vector<SampledCode> code;
  for (const auto& [place, weight] : weights) {
    const resolve::FrameKey& frame = frames[place.first];
    if (frame.dso) code.push_back({frame.dso, frame.offset, place.second, weight});
  }
  std::ranges::sort(code, {}, [](const SampledCode& entry) { return std::pair(entry.dso, entry.offset); });
  return code;
}

// Those whose samples went to another kind of CPU's event.
void drop_joined_events(Profile& profile, std::span<const WholeEvent> events) {
  for (Table& table : profile.tables) {
    for (size_t member = table.events.size(); member-- > 0;) {
      if (events[table.events[member]].first == table.events[member]) continue;
      const auto at = static_cast<ptrdiff_t>(member);
      table.events.erase(table.events.begin() + at);
      table.totals.erase(table.totals.begin() + at);
      for (Row& row : table.rows) row.measures.erase(row.measures.begin() + at);
    }
  }
  std::erase_if(profile.tables, [](const Table& table) { return table.events.empty(); });
}

Result<> join_running_and_waiting(const perfdata::EventTable& table, std::vector<WholeEvent>& events) {
  const std::string what = "cannot show wall time";
  const std::optional<WallTime> wall = WallTime::of(table);
  if (!wall) return fail(what, "there are no waits", "record with --off-cpu");
  const uint32_t running =
      std::ranges::find_if(table.all(),
                           [&](const perfdata::Event& event) { return wall->counts(&event - table.all().data()); }) -
      table.all().begin();
  if (!wall->has_running() || wall->nanoseconds(running, {}) != 0)
    return fail(what, "no timer measures the running", "use 'sonde report --wall', or record with cpu-clock");
  // The earlier keeps its table, which stays in its place among the others.
  events[running].name = "wall-time";
  events[wall->wait_event()] = events[running];
  return {};
}

}  // namespace

SampleCounts::SampleCounts(Histogram histogram, const Layout& layout) : histogram_(std::move(histogram)) {
  for (const SortKey& key : layout.keys) {
    if (key.code) continue;
    KeyCells& cells = keys_.emplace_back(KeyCells{key.name});
    for (uint32_t context = 0; context < histogram_.contexts.size(); ++context) {
      const auto [entry, is_new] = cells.by_value.try_emplace(histogram_.contexts[context][keys_.size()]);
      if (is_new) entry->second = key.describe(entry->first);
    }
  }
}

std::vector<std::string> SampleCounts::key_names() const {
  std::vector<std::string> names;
  std::ranges::transform(keys_, std::back_inserter(names), &KeyCells::name);
  return names;
}

Result<std::vector<uint32_t>> SampleCounts::add_contexts(Histogram& sum, const Layout& layout,
                                                         std::span<const WholeEvent> events) const {
  std::vector<size_t> wanted;
  for (const SortKey& key : layout.keys) {
    if (key.code) continue;
    wanted.push_back(std::ranges::find(keys_, key.name, &KeyCells::name) - keys_.begin());
    if (wanted.back() == keys_.size()) {
      return fail(fmt::format("cannot sort by {} now", key.name), "the samples were not told apart by it",
                  fmt::format("start again with --sort +{}", key.name));
    }
  }
  std::vector<uint32_t> contexts(histogram_.contexts.size());
  std::vector<uint64_t> values;
  for (uint32_t context = 0; context < contexts.size(); ++context) {
    const std::span<const uint64_t> old = histogram_.contexts[context];
    values.assign(1, events[old.front()].first);
    for (const size_t key : wanted)
      values.push_back(reinterpret_cast<uintptr_t>(&keys_[key].by_value.at(old[key + 1])));
    contexts[context] = sum.contexts.intern(values);
  }
  return contexts;
}

Result<> SampleCounts::add_to(Histogram& sum, const Layout& layout, const Arrangement& arrangement, double share,
                              std::span<const WholeEvent> events, const resolve::FrameTable& frames) const {
  const std::vector<uint32_t> contexts = SONDE_TRY(add_contexts(sum, layout, events));
  const bool has_same_stacks = sum.stacks.size() == 0;
  if (has_same_stacks) sum.stacks = histogram_.stacks;
  const auto stacks = has_same_stacks ? std::span<const uint32_t>() : sum.stacks.intern_all(histogram_.stacks.runs());
  for (const auto& [frame, outcomes] : histogram_.branches) sum.branches[frame] += outcomes;

  WeightScaler scaled(share);
  const bool is_whole = share == 1 && !arrangement.hides_kernel && !arrangement.hides_user;
  for (size_t event = 0; event < histogram_.events.size(); ++event) {
    const Weight filtered_out = scaled(histogram_.events[event].filtered_out);
    Histogram::EventCount& count = sum.events[events[event].first];
    count.filtered_out += filtered_out;
    count.samples += is_whole ? histogram_.events[event].samples : filtered_out.samples;
  }
  constexpr size_t group_size = 32;
  std::vector<std::pair<Histogram::EntryKey, Weight>> group;
  for (auto [key, weight] : histogram_.weights.entries()) {
    if (!is_whole) {
      const bool in_kernel = frames[key.sampled].mode == perfdata::CpuMode::kernel;
      if (in_kernel ? arrangement.hides_kernel : arrangement.hides_user) continue;
      weight = scaled(weight);
      if (weight.period == 0 && weight.samples == 0) continue;
      sum.events[events[histogram_.contexts[key.context].front()].first].samples += weight.samples;
    }
    key.context = contexts[key.context];
    if (!has_same_stacks && key.callers != Histogram::no_stack) key.callers = stacks[key.callers];
    group.emplace_back(key, weight);
    if (group.size() < group_size) continue;
    sum.weights.add_all(group);
    group.clear();
  }
  sum.weights.add_all(group);
  return {};
}

void SampleCounts::renumber_frames(const std::function<resolve::FrameId(resolve::FrameId)>& renumber) {
  const auto weights = std::exchange(histogram_.weights, {});
  for (auto [key, weight] : weights.entries()) {
    key.sampled = renumber(key.sampled);
    if (key.callers != Histogram::no_stack) key.innermost = renumber(key.innermost);
    histogram_.weights[key] = weight;
  }
  // Distinct stacks stay distinct, so they keep their ids.
  const auto stacks = std::exchange(histogram_.stacks, {});
  std::vector<resolve::FrameId> stack;
  for (uint32_t id = 0; id < stacks.size(); ++id) {
    stack.clear();
    std::ranges::transform(stacks[id], std::back_inserter(stack), std::cref(renumber));
    histogram_.stacks.intern(stack);
  }
  for (const auto& [frame, outcomes] : std::exchange(histogram_.branches, {}))
    histogram_.branches[renumber(frame)] = outcomes;
}

void SampleCounts::list_dsos_of_cells(absl::flat_hash_set<const resolve::Dso*>& dsos) const {
  for (const KeyCells& key : keys_) {
    for (const auto& [value, cell] : key.by_value) dsos.insert(cell.code.dso);
  }
}

Result<Query> counting_by(Query query, std::span<const std::string> more_keys, const KeyOptions& options,
                          resolve::Recording& recording, Notes& notes) {
  for (const std::string& name : more_keys) {
    if (query.layout.find_key(name)) continue;
    for (SortKey& key : SONDE_TRY(make_sort_keys(name, options, recording, notes)))
      query.layout.keys.push_back(std::move(key));
  }
  return query;
}

Result<Snapshot> make_snapshot(std::span<const SharedCounts> parts, Query query, const Arrangement& arrangement,
                               resolve::Recording& recording) {
  Snapshot snapshot{.query = std::move(query)};
  Layout& layout = snapshot.query.layout;
  if (arrangement.ranks_by_self) {
    std::erase(layout.order, Column(Metric::overhead));
    layout.order.insert(layout.order.begin(), Metric::overhead);
  }
  std::vector<WholeEvent> events = join_core_kinds(recording.metadata().events.all());
  if (arrangement.joins_running_and_waiting) SONDE_TRY(join_running_and_waiting(recording.metadata().events, events));
  if (const auto wall = WallTime::of(recording.metadata().events); wall && snapshot.query.adds_up_wall_time)
    events[wall->wait_event()].name = "wall-time";
  std::vector<Histogram> histograms;
  for (const auto& [counts, share] : parts) {
    // Faded parts are many and much alike, so their sum is far less work for what follows.
    if (histograms.empty() || share == 1) histograms.emplace_back(snapshot.query, recording);
    SONDE_TRY(counts->add_to(histograms.back(), layout, arrangement, share, events, recording.frames()));
  }
  for (SortKey& key : layout.keys) {
    if (!key.code) key.describe = [](uint64_t cell) { return *reinterpret_cast<const Cell*>(cell); };
  }
  if (arrangement.lists_code) snapshot.code = list_sampled_code(histograms, recording.frames());
  snapshot.profile = build_tables(std::move(histograms), snapshot.query, recording);
  drop_joined_events(snapshot.profile, events);
  for (const WholeEvent& event : events) snapshot.event_names.push_back(printable(event.name));
  return snapshot;
}

}  // namespace sonde::profile
