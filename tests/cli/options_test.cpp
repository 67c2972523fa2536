#include "cli/options.h"

#include <gmock/gmock.h>

#include "cli/help.h"

namespace sonde::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Options : public ::testing::Test {
 protected:
  Result<std::vector<std::string>> parse(const std::vector<std::string>& words,
                                         Operands operands = Operands::anywhere) {
    return parse_options(table, words, operands);
  }

  bool all = false, children = true, no_inherit = false;
  uint16_t frequency = 0;
  std::string graph = "unset";
  std::vector<std::string> comms;
  const Handler set_graph = [this](std::string_view value) -> Result<> {
    graph = value;
    return {};
  };
  const OptionTable table =
      OptionTable{
          {'a', "all-cpus", &all, "Every CPU"},
          {0, "children", &children, "Add up callees"},
          {'i', "no-inherit", &no_inherit, "Leave children out"},
          {'F', "freq=HZ", &frequency, "Samples a second"},
          {'g', "call-graph=MODE", with_value(set_graph, Action::Takes::following_value), "Show graphs"},
          {'c', "comms=LIST", &comms, "Only these"},
          {0, "aio", ignored(), ""},
      } +
      refused_options("S:snapshot");
};

TEST_F(Options, TakesBundledLettersAndAttachedValues) {
  ASSERT_TRUE(parse({"-aF99"}));
  EXPECT_TRUE(all);
  EXPECT_EQ(frequency, 99);
}

TEST_F(Options, TakesPrefixesAndNegations) {
  ASSERT_TRUE(parse({"--no-child", "--no-inherit", "--inherit", "--fr=7", "--aio"}));
  EXPECT_FALSE(children);
  EXPECT_FALSE(no_inherit);
  EXPECT_EQ(frequency, 7);
}

TEST_F(Options, TakesAnOptionalValueOnlyIfTheNextWordIsNoOption) {
  ASSERT_TRUE(parse({"-g", "-a"}));
  EXPECT_EQ(graph, "");
  ASSERT_TRUE(parse({"-g", "none"}));
  EXPECT_EQ(graph, "none");
}

TEST_F(Options, JoinsRepeatedListsAndDropsSpaces) {
  ASSERT_TRUE(parse({"-c", "a, b", "--comms=c"}));
  EXPECT_THAT(comms, ElementsAre("a", "b", "c"));
}

TEST_F(Options, LeavesAWorkloadItsOwnOptions) {
  EXPECT_THAT(*parse({"-F", "1", "ls", "-a"}, Operands::end_the_options), ElementsAre("ls", "-a"));
  EXPECT_FALSE(all);
  EXPECT_THAT(*parse({"main", "-a"}), ElementsAre("main"));
  EXPECT_TRUE(all);
}

TEST_F(Options, ExplainsEachKindOfMistake) {
  EXPECT_EQ(parse({"--chlidren"}).error().remedy, "did you mean '--children'?");
  EXPECT_THAT(parse({"--c"}).error().why, HasSubstr("--children or --call-graph"));
  EXPECT_EQ(parse({"-F"}).error().what, "-F needs a value");
  EXPECT_EQ(parse({"--all-cpus=1"}).error().what, "--all-cpus takes no value");
  EXPECT_EQ(parse({"-F", "70000"}).error().summary(), "cannot use '70000' for -F: it is not between 0 and 65535");
  EXPECT_EQ(parse({"-S"}).error().what, "perf's option -S is not supported");
  EXPECT_TRUE(parse({"-Z"}).error().is_usage);
}

TEST_F(Options, HelpListsOnlyWhatWorks) {
  Output out;
  print_options(out, table);
  EXPECT_THAT(out.text(), HasSubstr("  -F, --freq HZ               Samples a second\n"));
  EXPECT_THAT(out.text(), HasSubstr("--call-graph [MODE]"));
  EXPECT_THAT(out.text(), Not(HasSubstr("snapshot")));
}

}  // namespace
}  // namespace sonde::cli
