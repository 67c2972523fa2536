// `top --stdio` on processes that the tests start, and the bounds on what it remembers.
#include "features/top/recent_samples.h"
#include "stream/batcher.h"
#include "support/recording_builder.h"
#include "support/recording_fixture.h"

namespace sonde::features {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class Top : public testing::RecordingFixture {
 protected:
  // `top_until PATTERN OPTION...` runs top until a screen has that text, and prints the last screen.
  std::string with_hot_process(std::string_view script) const {
    return succeed(fmt::format(R"sh(
      c++ -O1 -g -shared -fPIC -DLIBRARY "$PROGRAMS/hot_library.cpp" -o libhot.so
      c++ -O1 -g "$PROGRAMS/hot_library.cpp" -L. -lhot -Wl,-rpath,"$PWD" -o hot
      trap 'kill $(jobs -p) 2>/dev/null || :' EXIT
      last_screen() {{ tac screens | sed '/PerfTop/q' | tac || :; }}
      until_shown() {{ for _ in {{1..1200}}; do last_screen | grep -E -- "$1" >/dev/null && return; sleep 0.05; done; cat screens >&2; touch never; }}
      top_until() {{
        : >screens
        {{ until_shown "$1"; echo q; }} | sonde top -e cpu-clock:u -d 0.1 "${{@:2}}" >screens
        [ ! -e never ]
        last_screen
      }}
      {})sh",
                               script));
  }
};

TEST_F(Top, ShowsWhatItIsAskedFor) {
  const std::string screens = with_hot_process(R"sh(
    ./hot 100000 & pid=$!
    top_until '[0-9]% +libhot.so +\[.\] engine::Mixer::stir\(int\)$' -p $pid -K -z -F 500
    top_until '[0-9]% +[0-9]+ +[0-9]+:hot +[0-9]{3} +libhot.so *$' -t $pid -n -s pid,cpu,dso -c 1000000 -m 16
    top_until '^ +main$' -p $pid -g --no-children -E 1
    top_until '_start;.*;main;engine::Mixer::stir' -p $pid --call-graph dwarf,4096,folded,caller
    top_until '^ {3,}[0-9.]+% +\[.\] engine' -p $pid -H --dsos libhot.so --comms hot --percent-limit 5
    top_until '# task-clock:u' -p $pid -e task-clock:u
  )sh");
  EXPECT_THAT(screens, AllOf(ContainsRegex(R"(\[500Hz cpu-clock:u\],  \(pid [0-9]+\))"),
                             HasSubstr("[1000000 cpu-clock:u],  (tid ")));
  EXPECT_THAT(with_hot_process("./hot 100000 & top_until ' [1-9][0-9]* irqs' -p $! -U"), Not(HasSubstr("stir")));
}

TEST_F(Top, LetsTheRowsOfAProcessFadeAwayAndEndsWithItsTarget) {
  const std::string screens = with_hot_process(R"sh(
    mkfifo go; exec 3<>go  # Held open, so that no read ends because a writer has closed it.
    bash -c 'read <go; ./hot 100000 & read <go; kill $!; read <go' & shell=$!
    : >screens
    sonde top -e cpu-clock:u -d 0.1 -s comm,sym -p $shell >screens 2>notes & top=$!
    until_shown PerfTop; echo >go
    until_shown 'hot .*stir'; echo >go
    while last_screen | grep stir >/dev/null; do sleep 0.05; done
    echo >go; wait $top
    last_screen; cat notes; [ ! -e never ]
  )sh");
  EXPECT_THAT(screens, AllOf(HasSubstr("has ended"), Not(HasSubstr("stir"))));
}

TEST(TopOptions, SayWhatIsWrong) {
  const std::pair<std::vector<std::string>, std::string> cases[] = {
      {{"top", "-d", "0"}, "from 0.1"},
      {{"top", "-K", "-U"}, "nothing to show"},
      {{"top", "--call-graph", "fp,sideways"}, "'sideways'"},
      {{"top", "--stitch-lbr"}, "not supported"},
      {{"top", "-p", "1", "-G", "web"}, "-G cannot be combined"},
  };
  for (const auto& [words, message] : cases) {
    const testing::Outcome outcome = testing::run_in_process(words);
    EXPECT_EQ(outcome.status, 129);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

class RecentSamples : public ::testing::Test {
 protected:
  void add_interval(const testing::RecordingBuilder& built, const profile::Query& query) {
    profile::Histogram histogram(query, *recording);
    stream::Batcher batcher(events, [&](const perfdata::Batch& batch) {
      return recording->take(batch, {.take = std::bind_front(&profile::Histogram::add, &histogram)});
    });
    for (const Bytes& record : built.records) ASSERT_TRUE(batcher.send(record));
    ASSERT_TRUE(batcher.finish());
    recent.add_interval({profile::SampleCounts(std::move(histogram), query.layout)});
  }

  Output unused;
  Notes notes{unused};
  const perfdata::EventTable events{{testing::timer_event(perfdata::sample_field::callchain)}};
  const std::unique_ptr<resolve::Recording> recording =
      resolve::Recording::live({.events = events}, {.threads = 1},
                               {[](const perfdata::MmapRecord& mmap) { return mmap.pid + 1'000'000; }}, notes);
  features::RecentSamples recent;
};

TEST_F(RecentSamples, KeepTheirOwnCallersAsTheyFade) {
  const profile::Query query{.layout =
                                 profile::make_layout({.sort = "dso", .children = true}, *recording, notes).value()};
  for (int32_t pid = 1; pid <= 2; ++pid) {
    const uint64_t time = 10 * static_cast<uint64_t>(pid);
    testing::RecordingBuilder built({events[0]});
    built.exec(time, pid, "job")
        .map(time + 1, pid, 0x1000, 0x1000, "/leaf")
        .map(time + 2, pid, 0x2000, 0x1000, fmt::format("/caller{}", pid))
        .sample(time + 3, pid, {0x1010, 0x2010}, 1000);
    add_interval(built, query);
  }
  const profile::Profile profile = profile::make_snapshot(recent.parts(), query, {}, *recording).value().profile;
  std::map<std::string, uint64_t> totals;
  for (const profile::Row& row : profile.tables[0].rows)
    totals[profile.cells[0][row.cells[0]].text] += row.measures[0].with_children.period;
  EXPECT_EQ(totals, (decltype(totals){{"leaf", 1858}, {"caller1", 858}, {"caller2", 1000}}));
  EXPECT_EQ(profile.tables[0].totals[0].period, 1858U);
}

TEST_F(RecentSamples, LeaveNothingOfProcessesThatHaveEnded) {
  const profile::Query query{.layout = profile::make_layout({.sort = "pid,dso"}, *recording, notes).value()};
  size_t files = 0;
  for (int32_t pid = 1; pid <= 100; ++pid) {
    const uint64_t time = 10 * static_cast<uint64_t>(pid);
    testing::RecordingBuilder built({events[0]});
    built.exec(time, pid, "job")
        .map(time + 1, pid, 0x1000, 0x1000, fmt::format("/job{}", pid))
        .sample(time + 2, pid, {0x1010}, 1000);
    built.add(perfdata::TaskRecord{.is_exit = true, .pid = pid, .tid = pid},
              {.pid = pid, .tid = pid, .time = time + 3});
    add_interval(built, query);
    recent.keep_only(features::RecentSamples::max_intervals);
    recording->machine().forget_dead({time + 4});
    files = recording->machine().forget_unused_files(recent.compact_frames(*recording)).size();
  }
  EXPECT_EQ(files, features::RecentSamples::max_intervals);
  EXPECT_EQ(recording->frames().size(), features::RecentSamples::max_intervals);
  EXPECT_THAT(recording->machine().tasks(), ::testing::IsEmpty());

  const profile::Profile profile = profile::make_snapshot(recent.parts(), query, {}, *recording).value().profile;
  const std::vector<profile::Row>& rows = profile.tables[0].rows;
  ASSERT_EQ(rows.size(), features::RecentSamples::max_intervals);
  EXPECT_EQ(profile.cells[0][rows[1].cells[0]].text + " " + profile.cells[1][rows[1].cells[1]].text,
            "     99:job job99");
  EXPECT_EQ(rows[0].measures[0].self.period, 1000U);
  EXPECT_EQ(rows[1].measures[0].self.period, 858U);
}

}  // namespace
}  // namespace sonde::features
