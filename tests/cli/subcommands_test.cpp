#include "cli/subcommands.h"

#include <gmock/gmock.h>

namespace sonde::cli {
namespace {

using Words = std::vector<std::string>;
constexpr std::array<std::string_view, 4> command_names = {"stat", "stat record", "sched record", "sched latency"};

Words brought_forward(Words words, size_t operands = 0) {
  bring_subcommand_forward(command_names, words, [=](std::span<const std::string>) { return operands; });
  return words;
}

TEST(Subcommands, MayBeCutToThreeLetters) {
  const Words line = {"sched", "lat", "-p"}, short_line = {"stat", "re"};
  std::span<const std::string> rest = line, short_rest = short_line;

  EXPECT_EQ(take_command(command_names, rest), 3);
  EXPECT_EQ(rest.size(), 1);
  EXPECT_EQ(take_command(command_names, short_rest), 0);
  EXPECT_EQ(short_rest.front(), "re");
}

TEST(Subcommands, MayFollowOptionsButAreNeverAFileOrAWorkloadsWord) {
  EXPECT_EQ(brought_forward({"sched", "-i", "record", "latency"}), (Words{"sched", "latency", "-i", "record"}));
  EXPECT_EQ(brought_forward({"stat", "-a", "record", "make"}, 2), (Words{"stat", "record", "-a", "make"}));
  EXPECT_EQ(brought_forward({"stat", "-a", "make", "record"}, 2), (Words{"stat", "-a", "make", "record"}));
  EXPECT_EQ(brought_forward({"stat", "-a", "--", "record"}, 1), (Words{"stat", "-a", "--", "record"}));
}

}  // namespace
}  // namespace sonde::cli
