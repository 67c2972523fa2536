#include "base/text.h"

#include <gmock/gmock.h>

#include "base/lines.h"
#include "base/suggest.h"

namespace sonde {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(Text, NumbersMustFillTheText) {
  EXPECT_EQ(parse_unsigned("0X1f"), 31);
  EXPECT_EQ(parse_hex("FF"), 255);
  EXPECT_EQ(parse_unsigned("12k"), std::nullopt);
  EXPECT_EQ(parse_unsigned("99999999999999999999"), std::nullopt);
  EXPECT_EQ(parse_real("nan"), std::nullopt);
}

TEST(Text, CpuListsReadBackInOrder) {
  EXPECT_EQ(format_cpu_list(*parse_cpu_list("8, 0-3,2\n")), "0-3,8");
  EXPECT_EQ(parse_cpu_list("3-1"), std::nullopt);
  EXPECT_EQ(parse_cpu_list("0-99999999"), std::nullopt);
}

TEST(Text, ControlCharactersAreSpelledOut) {
  EXPECT_EQ(printable("a\033[2J\n\xc2\x9b é"), R"(a\x1b[2J\x0a\xc2\x9b é)");
}

TEST(Lines, AreTheSameHoweverTheFileWasSaved) {
  LineReader lines("\xEF\xBB\xBFone \r\n\r\ntwo");
  EXPECT_EQ(lines.next(), "one");
  EXPECT_EQ(lines.next(), "two");
  EXPECT_EQ(lines.number(), 3);
  EXPECT_EQ(lines.next(), std::nullopt);
}

TEST(Suggest, OffersOnlyCloseNames) {
  const std::vector<std::string> known = {"record", "report", "script"};
  EXPECT_THAT(nearest_names("reprot", known), ElementsAre("report"));
  EXPECT_THAT(nearest_names("banana", known), IsEmpty());
}

}  // namespace
}  // namespace sonde
