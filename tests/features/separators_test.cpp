// Names that hold the separators of the formats in which they are written.
#include <gmock/gmock.h>

#include "base/separated.h"
#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;

TEST(Separators, AreHiddenByWholeCharacters) {
  const auto hidden = [](std::string text, std::string_view separator) {
    hide_separator(text, separator, 1);
    return text;
  };
  EXPECT_EQ(hidden(",a,b", ","), ",a.b");
  EXPECT_EQ(hidden("a..b", ".."), "a__b");
  EXPECT_EQ(hidden("a§b±", "§"), "a.b±");
}

TEST(Separators, InNamesForgeNoFrameCountOrLine) {
  if (!may_open_events()) GTEST_SKIP() << "may not open events";
  const Sandbox box;
  box.write("main.c", R"(#include <sys/mman.h>
    #include <sys/prctl.h>
    __attribute__((noipa)) void touch(char* pages) { for (int i = 0; i < 64; i++) pages[i * 4096] = 1; }
    int main(void) { prctl(PR_SET_NAME, "# a;b,\nforged"); touch(mmap(0, 64 * 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); })");
  box.must(R"(gcc -O1 -fno-omit-frame-pointer main.c -o app; objcopy --redefine-sym $'touch=c;d,\nforged 5' app
              sonde record -q -o perf.data -e page-faults:u -c 1 -g ./app)");
  box.must("sonde export --format folded -o - | grep 'd,.*forged' >one.folded");
  const std::string line = box.must("cat one.folded");
  EXPECT_THAT(line, ::testing::MatchesRegex(R"(#_a:b,\\x0aforged;.*;main;c:d,\\x0aforged_5 64.)"));
  EXPECT_EQ(box.must("sonde flame -i one.folded --format folded -o -"), line);
  EXPECT_THAT(box.must("sonde report --stdio --no-children -s sym -g folded,0,callee"),
              HasSubstr(" c:d,\\x0aforged 5;main;"));
  EXPECT_THAT(box.must("sonde report --stdio --no-children -g none -s comm,sym -t ,"),
              HasSubstr(",[.] c;d.\\x0aforged 5"));
  EXPECT_THAT(box.must("sonde diff -t , perf.data perf.data"), HasSubstr("c;d.\\x0aforged 5"));
  EXPECT_EQ(box.must("sonde script --show-task-events | grep -c ^forged || true"), "0\n");
  EXPECT_EQ(box.must("sonde export --format jsonl -o - | grep -vc '^{.*}$' || true"), "0\n");
}

}  // namespace
}  // namespace sonde::testing
