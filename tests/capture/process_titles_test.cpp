#include "capture/command_lines/process_titles.h"

#include <gmock/gmock.h>

namespace sonde::capture {
namespace {

std::optional<std::string> read_often(ProcessTitle& title, const std::string& words, int times) {
  std::optional<std::string> latest;
  for (int i = 0; i < times; ++i) {
    if (auto changed = title.update(words)) latest = std::move(changed);
  }
  return latest;
}

TEST(ProcessTitle, FollowsWordsThatLast) {
  ProcessTitle title("db start");
  EXPECT_EQ(read_often(title, "db start", 5), std::nullopt);
  EXPECT_EQ(read_often(title, "db load", 5), "db load");
  EXPECT_EQ(read_often(title, "db index", 5), "db index");
}

TEST(ProcessTitle, KeepsOnlyTheCommonWordsUntilTheyLastAgain) {
  ProcessTitle title("db ann idle");
  EXPECT_EQ(title.update("db ann INSERT"), "db ann INSERT");
  EXPECT_EQ(title.update("db ann IDLE"), "db ann ...");
  EXPECT_EQ(read_often(title, "db ann idle", 10), std::nullopt);
  EXPECT_EQ(read_often(title, "db ann VACUUM", 100), "db ann VACUUM");
}

}  // namespace
}  // namespace sonde::capture
