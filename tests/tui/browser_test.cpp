// The browser's views on a made-up recording, without a terminal.
#include "tui/browser.h"

#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/text.h"
#include "support/made_up_kernel.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::tui {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;

class Browsing : public ::testing::Test, public ProfileSource, protected testing::MadeUpKernel {
 protected:
  Browsing() {
    sandbox.write("kallsyms", kallsyms());
    add_map(built);
    built.exec(1, 7, "cc").exec(1, 8, "as\033[2J");
    add(7, {in_scan, in_parse, in_main}, 50);
    add(7, {in_parse, in_parse, in_main}, 20);
    add(8, {in_emit, in_main}, 25);
    add(8, {in_scan, in_main}, 5);
    add(8, {in_emit, in_main}, 1, 1);
  }

  void add(int32_t pid, std::vector<uint64_t> stack, uint64_t period, size_t event = 0) {
    add_sample(built, {.pid = pid, .tid = pid, .time = 10 + built.records.size()}, std::move(stack), period, event);
  }

  profile::Query query_for(const std::string& sort) {
    return {.layout = profile::make_layout({.sort = sort, .default_sort = "comm,sym", .children = children}, *recording,
                                           notes)
                          .value(),
            .graphs = true,
            .from_root = children,
            .graph_label = profile::graph_label_aspect(profile::GraphKey::function, {})};
  }

  void start(const BrowserSettings& settings = {}) {
    browser.reset();
    recording = resolve::Recording::open(built.write(sandbox.path("perf.data")),
                                         {.search = {.kallsyms = sandbox.path("kallsyms")}, .threads = 1}, notes)
                    .value();
    const profile::Query counting = query_for("comm,pid");
    profile::Histogram histogram(counting, *recording);
    ASSERT_TRUE(recording->run(
        {.take = [&](resolve::Records records, resolve::Worker& worker) { histogram.add(records, worker); }}));
    counts.emplace(std::move(histogram), counting.layout);
    browser.emplace(*this, settings, arrange(settings.arrangement).value());
  }

  Result<profile::Snapshot> arrange(const profile::Arrangement& arrangement) override {
    return profile::make_snapshot(std::array{profile::SharedCounts{&*counts}}, query_for(arrangement.sort), arrangement,
                                  *recording);
  }
  std::vector<std::string> counted_keys() const override { return counts->key_names(); }
  Result<profile::Listing> list(const profile::CodeStart&) override {
    return fail("cannot annotate", "no code", "get some");
  }

  Canvas after(const std::vector<Key>& keys, int width = 80, int height = 24) {
    for (const Key pressed : keys) {
      browser->press(pressed);
      browser->finish_work();
    }
    Canvas canvas(width, height, true);
    browser->draw(canvas);
    return canvas;
  }

  // The lines between the headings and the status, without bars and with single spaces.
  std::vector<std::string> body_after(const std::vector<Key>& keys) {
    const std::string screen = after(keys).text();
    std::vector<std::string> lines;
    std::string_view rest = screen;
    for (int y = 0; y < 22; ++y) {
      std::vector<std::string_view> words = split_list(take_until(rest, '\n'), ' ');
      std::erase_if(words, [](std::string_view word) { return word.substr(0, 3) >= "█" && word.substr(0, 3) <= "▏"; });
      if (y >= 2 && !words.empty()) lines.push_back(fmt::to_string(fmt::join(words, " ")));
    }
    return lines;
  }

  static std::vector<Key> typed(std::string_view keys) { return {keys.begin(), keys.end()}; }

  testing::Sandbox sandbox;
  testing::RecordingBuilder built{{testing::timer_event(perfdata::sample_field::callchain),
                                   testing::timer_event(perfdata::sample_field::callchain, "faults", 2)}};
  Output messages;
  Notes notes{messages};
  bool children = false;
  std::unique_ptr<resolve::Recording> recording;
  std::optional<profile::SampleCounts> counts;
  std::optional<Browser> browser;
};

// `top` makes its screens the same way.
TEST_F(Browsing, AddsUpTheKindsOfCpuOfAHybridMachine) {
  built.events[0].name = "cpu_atom/cycles/P";
  built.events[1].name = "cpu_core/cycles/P";
  add(8, {in_emit, in_main}, 99, 1);
  start();
  EXPECT_THAT(after({}).text(), HasSubstr("· cycles:P · 6 samples"));
  EXPECT_THAT(body_after({}).front(), ::testing::ContainsRegex("62.50%.* emit"));
  EXPECT_EQ(arrange({}).value().profile.tables.size(), 1U);
}

TEST_F(Browsing, OpensAndClosesStacks) {
  children = true;
  start({.arrangement = {"sym"}});
  const std::vector<std::string> closed = {"▸ 100.00% 0.00% [k] main", "▸ 70.00% 20.00% [k] parse",
                                           "▸ 55.00% 55.00% [k] scan", "▸ 25.00% 25.00% [k] emit"};
  EXPECT_EQ(body_after({}), closed);
  EXPECT_THAT(body_after({key::enter}),
              ElementsAre("▾ 100.00% 0.00% [k] main", "└─ 100.00% main", "├─▸ 70.00% parse", "├─ 25.00% emit",
                          "└─ 5.00% scan", closed[1], closed[2], closed[3]));
  EXPECT_THAT(body_after({key::down, key::down, '+'}),
              IsSupersetOf({"├─▾ 70.00% parse", "│ ├─ 50.00% scan", "│ └─ 20.00% parse"}));
  EXPECT_EQ(body_after({'c'}), closed);
  EXPECT_EQ(std::ranges::count(body_after({'e'}), "│ ├─ 50.00% scan"), 1);
  EXPECT_THAT(body_after({'E'}), IsSupersetOf({"▾ 25.00% 25.00% [k] emit", "└─ 25.00% main"}));
  EXPECT_EQ(body_after({'C'}), closed);
}

TEST_F(Browsing, RanksBySelfAndByChildrenAgain) {
  children = true;
  start({.arrangement = {"sym"}});
  const std::vector<std::string> by_children = body_after({});
  EXPECT_THAT(body_after({'r'}), ElementsAre(by_children[2], by_children[3], by_children[1], by_children[0]));
  EXPECT_THAT(after({}).text(), HasSubstr("by Self"));
  EXPECT_EQ(body_after({'r'}), by_children);
}

TEST_F(Browsing, ZoomsSearchesSortsAndSwitchesEvents) {
  start();
  const std::vector<std::string> all = {"▸ 50.00% cc [k] scan", "▸ 25.00% as\\x1b[2J [k] emit", "▸ 20.00% cc [k] parse",
                                        "▸ 5.00% as\\x1b[2J [k] scan"};
  EXPECT_EQ(body_after({}), all);
  EXPECT_THAT(body_after({'t'}), ElementsAre("▸ 50.00% [k] scan", "▸ 20.00% [k] parse"));
  EXPECT_THAT(body_after({'F'}), ElementsAre("▸ 71.43% [k] scan", "▸ 28.57% [k] parse"));
  EXPECT_THAT(after({'F', 'k'}).text(), HasSubstr("› cc › [kernel.kallsyms]"));
  EXPECT_EQ(body_after({key::escape, key::escape}), all);
  EXPECT_THAT(body_after(typed("/SCA\n")), ElementsAre(all[0], all[3]));
  EXPECT_THAT(body_after(typed("\033L 10 %\n")), ElementsAre(all[0], all[1], all[2]));
  EXPECT_THAT(body_after({key::tab}), ElementsAre("▸ 100.00% as\\x1b[2J [k] emit"));

  after({key::tab, 's', key::end, key::enter});
  EXPECT_THAT(body_after(typed("sym\n")), ElementsAre("▸ 55.00% [k] scan", "▸ 25.00% [k] emit", "▸ 20.00% [k] parse"));
  // Without a column for threads, it is the one that runs the function most.
  EXPECT_THAT(after({key::down, 't'}).text(), AllOf(HasSubstr("› 8:as"), Not(HasSubstr("parse"))));
  EXPECT_EQ(body_after({'t'}).size(), 3U);
  after({'s', key::end, key::enter});
  EXPECT_THAT(after(typed(",time\n")).text(), HasSubstr("start again with --sort +time"));
  EXPECT_THAT(after(typed("qa")).text(), AllOf(HasSubstr("cannot annotate: no code"), HasSubstr("get some")));
}

TEST_F(Browsing, NestsAHierarchy) {
  start({.style = {.hierarchy = true}});
  EXPECT_THAT(body_after({key::enter}),
              ElementsAre("▾ 70.00% cc", "▸ 50.00% [k] scan", "▸ 20.00% [k] parse", "▸ 30.00% as\\x1b[2J"));
}

TEST_F(Browsing, CountsARecursiveStackOnceForEachCallerAndCallee) {
  for (const bool with_children : {false, true}) {
    children = with_children;
    start({.arrangement = {"sym"}});
    EXPECT_THAT(
        body_after(typed("/parse\nx")),
        ElementsAre("20.00% 28.57% ┌ from parse [kernel.kallsyms]", "70.00% 100.00% ├ from main [kernel.kallsyms]",
                    "70.00% 100.00% ▶ parse [kernel.kallsyms]", "20.00% 28.57% ├ its own code",
                    "50.00% 71.43% ├ calls scan [kernel.kallsyms]", "20.00% 28.57% └ calls parse [kernel.kallsyms]"));
    EXPECT_THAT(body_after({key::down, key::down, key::enter}),
                IsSupersetOf({"5.00% 9.09% ┌ from main [kernel.kallsyms]", "55.00% 100.00% ▶ scan [kernel.kallsyms]"}));
    EXPECT_THAT(after({key::left}).text(), HasSubstr("▶ parse"));
  }
}

TEST_F(Browsing, GivesEachBoxOfTheFlameGraphItsShareOfTheWidth) {
  const auto box = [](std::string_view name, size_t width) { return fmt::format("▏{:{}}", name, width - 1); };
  start();
  EXPECT_THAT(after({'g'}, 100).text(), HasSubstr("▏all\n▏main\n" + box("emit", 25) + box("scan", 5) + "▏parse\n" +
                                                  std::string(30, ' ') + box("scan", 50) + "▏parse\n"));
  EXPECT_THAT(after({key::down, key::down, key::enter}, 70).text(),
              AllOf(HasSubstr("▏main\n▏parse\n" + box("scan", 50) + "▏parse\n"), HasSubstr("70.00% parse")));
  EXPECT_THAT(after({key::escape, key::left}).text(), HasSubstr("5.00% scan"));
  EXPECT_THAT(after(typed("/sc\n")).text(), HasSubstr("55.00% match"));
  EXPECT_THAT(after(typed("qtg")).text(), Not(HasSubstr("emit")));
}

TEST_F(Browsing, SurvivesAnyKeysAtAnySize) {
  std::vector<Key> keys = typed("\n\n\t\033axg+-eEcCtdkSmFH<>iwl? ");
  for (Key special = key::up; special >= key::f1; --special) keys.insert(keys.end(), 2, special);
  std::mt19937 random(1);
  for (const bool is_nested : {false, true}) {
    children = !is_nested;
    start({.style = {.hierarchy = is_nested}});
    for (int i = 0; i < 1000; ++i)
      after({keys[random() % keys.size()]}, static_cast<int>(random() % 50), static_cast<int>(random() % 9));
    after(typed("\033\033Q"));
    after(typed("qQ"));
    EXPECT_TRUE(browser->has_quit());
  }
}

}  // namespace
}  // namespace sonde::tui
