// One histogram of made-up samples, and the tables, trees, stacks and instructions that are made from it.
#include <map>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "profile/annotation/code_samples.h"
#include "profile/keys/parallel_sort.h"
#include "profile/stacks/stack_collection.h"
#include "profile/tables/build_tables.h"
#include "profile/tables/call_tree.h"
#include "support/made_up_kernel.h"
#include "support/sandbox.h"

namespace sonde::profile {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;
using Periods = std::map<std::string, uint64_t>;

class Projections : public ::testing::Test, protected testing::MadeUpKernel {
 protected:
  Projections() {
    box.write("kallsyms", kallsyms());
    add_map(built);
    built.exec(1, 7, "cc").exec(1, 8, "as");
  }

  void add(uint64_t time, const std::vector<uint64_t>& stack, uint64_t period, int32_t pid = 7, size_t event = 0) {
    add_sample(built, {.pid = pid, .tid = pid, .time = time}, stack, period, event);
  }

  // As PEBS gives it: the chain is of a later moment than the address.
  void add_with_skid(uint64_t address, std::vector<uint64_t> chain, uint64_t period) {
    chain.insert(chain.begin(), perfdata::chain_marker::kernel);
    perfdata::Sample sample{{.pid = 7, .tid = 7, .time = 5}};
    sample.misc = static_cast<uint16_t>(perfdata::CpuMode::kernel);
    sample.ip = address;
    sample.period = period;
    sample.callchain = perfdata::Packed(chain);
    built.add(sample);
  }

  resolve::Recording& open() {
    resolve::RecordingOptions options{.threads = threads};
    options.search.kallsyms = box.path("kallsyms");
    recording = resolve::Recording::open(built.write(box.path("perf.data")), options, notes).value();
    return *recording;
  }

  Profile tables() {
    open();
    const Query query{.layout = make_layout({.sort = "sym", .children = true}, *recording, notes).value(),
                      .graphs = true,
                      .graph_label = *make_sort_keys("sym", {}, *recording, notes)->front().code};
    return build_tables(count_samples(*recording, query, {.window_bytes = 512}).value(), query, *recording);
  }

  StackProfile stacks(Query query = {}) {
    return collect_stacks(open(), std::move(query), {}, {.window_bytes = 512})->profile;
  }

  static Periods self_of(const Profile& profile, size_t table = 0) {
    Periods self;
    for (const Row& row : profile.tables[table].rows) {
      const std::string& cell = profile.cells[0][row.cells[0]].text;
      if (const uint64_t period = row.measures[0].self.period) self[cell.substr(cell.rfind(' ') + 1)] = period;
    }
    return self;
  }

  static Periods self_of(const StackProfile& profile, uint32_t event = 0) {
    Periods self;
    for (const StackCount& count : profile.counts) {
      if (count.event == event) self[std::string(profile.self_frame(count).name)] += count.period;
    }
    return self;
  }

  static Periods folded(const StackProfile& profile) {
    Periods periods;
    std::vector<uint32_t> frames;
    for (const StackCount& count : profile.counts) {
      profile.list_frames(count.node, frames);
      std::string text;
      for (const uint32_t frame : frames) text.append(profile.frames[frame].name).append(";");
      periods[text] += count.period;
    }
    return periods;
  }

  testing::Sandbox box;
  testing::RecordingBuilder built{{testing::timer_event(perfdata::sample_field::callchain)}};
  size_t threads = 2;
  Output said;
  Notes notes{said};
  std::unique_ptr<resolve::Recording> recording;
};

TEST_F(Projections, AgreeOnSelfWhateverTheStacksAndThreads) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable.
  const std::array functions = {in_main, in_parse, in_scan, in_emit};
  Periods wanted;
  for (uint64_t time = 2; time < 1000; ++time) {
    const size_t sampled = random() % functions.size();
    std::vector<uint64_t> stack = {functions[sampled] + random() % 8};
    while (random() % 3 != 0) stack.push_back(functions[random() % functions.size()] + random() % 8);
    add(time, stack, time, 7 + static_cast<int32_t>(time % 2));
    wanted[std::string(usual_names[sampled])] += time;
  }
  for (threads = 1; threads <= 3; ++threads) {
    EXPECT_EQ(self_of(tables()), wanted);
    EXPECT_EQ(self_of(stacks()), wanted);
  }
}

// An address that no mapping covers has a row of its own. There are more of them than a worker keeps open.
TEST_F(Projections, AddUpAndOrderVeryManyRowsWhateverTheThreads) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable.
  std::map<uint64_t, uint64_t> wanted;
  for (uint64_t time = 2; time < 20'000; ++time) {
    std::vector<uint64_t> stack(1 + random() % 6);
    for (uint64_t& address : stack) address = 0x1000 + random() % (random() % 2 ? 40'000 : 10);
    add(time, stack, time);
    for (const uint64_t address : std::set(stack.begin(), stack.end())) wanted[address] += time;
  }
  for (threads = 1; threads <= 3; ++threads) {
    const Profile profile = tables();
    const std::vector<Row>& rows = profile.tables[0].rows;
    const auto children = [](const Row& row) { return row.measures[0].with_children.period; };
    std::map<uint64_t, uint64_t> in_rows, in_graphs;
    for (const Row& row : rows) {
      const uint64_t address = profile.cells[0][row.cells[0]].address;
      in_rows[address] += children(row);
      in_graphs[address] += StackWalkers(row, profile).root().weight.period;
    }
    EXPECT_EQ(rows.size(), wanted.size());
    EXPECT_TRUE(in_rows == wanted);
    EXPECT_TRUE(in_graphs == wanted);
    EXPECT_TRUE(std::ranges::is_sorted(rows, std::greater(), children));
  }
}

TEST(ParallelSort, SortsWithAnyNumberOfWorkers) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): a failure must be repeatable.
  for (size_t workers = 1; workers <= 7; ++workers) {
    std::vector<uint32_t> items(70'001);
    std::ranges::generate(items, [&] { return random() % 1000; });
    std::vector<uint32_t> wanted = items;
    std::ranges::sort(wanted);
    WorkerPool pool(workers);
    parallel_sort(pool, std::span(items), std::less());
    EXPECT_TRUE(items == wanted) << workers;
  }
}

TEST_F(Projections, AgreeOnSelfWhereTheChainIsLaterThanTheAddress) {
  add_with_skid(in_scan, {in_parse, in_main}, 1);            // It has returned.
  add_with_skid(in_parse, {in_emit, in_parse, in_main}, 2);  // It has made a call.
  add_with_skid(in_main, {in_main + 4}, 4);

  EXPECT_THAT(folded(stacks()), ElementsAre(Pair("main;", 4), Pair("main;parse;", 2), Pair("main;parse;scan;", 1)));
  EXPECT_EQ(self_of(stacks()), self_of(tables()));
}

TEST_F(Projections, TakeANewKindOfSampleAsTheyAre) {
  built.events.push_back(testing::timer_event(perfdata::sample_field::callchain, "allocated-bytes", 2));
  built.events.back().attr.config = 9;
  add(2, {in_scan, in_main}, 4096, 7, 1);

  EXPECT_THAT(self_of(tables(), 1), ElementsAre(Pair("scan", 4096)));
  EXPECT_THAT(self_of(stacks(), 1), ElementsAre(Pair("scan", 4096)));
}

TEST_F(Projections, KeepOneEntryForAddressesThatLookTheSame) {
  threads = 1;
  for (uint64_t offset = 0; offset < 50; ++offset) add(2 + offset, {in_scan + offset, in_main + offset}, 1);

  EXPECT_EQ(count_samples(open(), {.graphs = true})->front().weights.entries().size(), 50);
  EXPECT_EQ(count_samples(open(), {.graphs = true, .merges_frames = true})->front().weights.entries().size(), 1);
}

TEST_F(Projections, KeepEachSampleInItsSliceAsTheSlicesGrow) {
  for (uint64_t time = 1000; time < 1'000'000'000; time += time / 8) add(time, {in_main}, time);

  const StackProfile profile = stacks({.time = Query::Time::in_slices});

  ASSERT_LE(profile.timeline.slices, TimeSlicer::max_slices);
  std::map<uint64_t, uint64_t> wanted, found;
  for (uint64_t time = 1000; time < 1'000'000'000; time += time / 8)
    wanted[(time - profile.timeline.start) / profile.timeline.slice_length] += time;
  for (const StackCount& count : profile.counts) found[count.slice] += count.period;
  EXPECT_EQ(found, wanted);
}

TEST_F(Projections, ChooseStacksByACallerOrTheSampledFunction) {
  add(2, {in_scan, in_parse, in_main}, 1);
  add(3, {in_emit, in_main}, 2);

  EXPECT_THAT(folded(stacks({.caller = [](const std::string& name) { return name == "parse"; }})),
              ElementsAre(Pair("main;parse;scan;", 1)));
  EXPECT_THAT(folded(stacks({.symbol_part = "mit"})), ElementsAre(Pair("main;emit;", 2)));
}

TEST_F(Projections, GiveARowItsCallersTheHeaviestFirst) {
  add(2, {in_scan, in_parse, in_main}, 1);
  add(3, {in_scan, in_emit, in_main}, 3);
  add(4, {in_scan}, 5);
  const Profile profile = tables();

  const CallNode scan = build_call_tree(profile.tables[0].rows[0], profile, {}).children.at(0);

  EXPECT_EQ(scan.self.period, 5);
  ASSERT_EQ(scan.children.size(), 2);
  EXPECT_EQ(scan.children[0].total.period, 3);
  EXPECT_THAT(profile.labels[scan.children[0].labels[0]].text, ::testing::EndsWith("emit"));
}

TEST_F(Projections, GiveEachInstructionItsSamples) {
  for (const uint64_t offset : {0, 4, 4}) add(2, {in_scan + offset, in_main}, 10);
  CodeSamples samples;
  const Query query;
  const std::vector<Histogram> histograms = count_samples(open(), query).value();
  for (const Histogram& histogram : histograms) samples.add(histogram);

  const auto functions = samples.functions(recording->frames(), [](const resolve::Dso&) { return true; });

  ASSERT_EQ(functions.size(), 1);
  std::map<uint64_t, uint64_t> by_offset;
  for (const SampledOffset& each : functions[0].places) by_offset[each.offset] += each.hits.samples;
  EXPECT_THAT(by_offset, ElementsAre(Pair(0x10, 1), Pair(0x14, 2)));
}

TEST(SelfFrame, IsNeitherInlinedNorTheKernelsPartOfAWait) {
  StackProfileBuilder builder;
  builder.profile.events = {{.name = "cpu-clock"}, {.name = "offcpu-time", .is_waiting = true}};
  const uint32_t outer = builder.child(0, builder.frame({.name = "outer"}));
  const uint32_t inner = builder.child(outer, builder.frame({.name = "inner", .is_inlined = true}));
  const uint32_t schedule = builder.child(inner, builder.frame({.name = "schedule", .kind = StackFrame::Kind::kernel}));
  const StackProfile& profile = builder.profile;

  EXPECT_EQ(profile.self_frame({.node = inner}).name, "outer");
  EXPECT_EQ(profile.self_frame({.node = schedule}).name, "schedule");
  EXPECT_EQ(profile.self_frame({.node = schedule, .event = 1}).name, "outer");
}

}  // namespace
}  // namespace sonde::profile
