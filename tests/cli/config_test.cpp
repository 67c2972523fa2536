#include "cli/config.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace sonde::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ConfigText : public ::testing::Test {
 protected:
  std::vector<std::string> settings_in(std::string_view text) {
    config = {};
    config.read_text(text, "rc", notes);
    std::vector<std::string> lines;
    for (const Setting& setting : config.all()) lines.push_back(fmt::format("{}={}", setting.name, setting.value));
    return lines;
  }

  Config config;
  Output said;
  Notes notes{said};
};

TEST_F(ConfigText, IsTheSameHoweverItWasSaved) {
  for (const char* text : {"[report]\nchildren=false\nsort_order=comm, dso\n[a]\nb=1\n",
                           "\xEF\xBB\xBF[Report]\r\n\r\n\tChildren = false  \r\n sort_order = comm, dso\r\n[a]\r\nb=1",
                           "# x\n[ report ] ; y\nchildren=true\n[a]\nb = 1 # z\n[report]\nsort_order=\"comm, dso\"\n"
                           "children=false"}) {
    EXPECT_THAT(settings_in(text), ElementsAre("report.children=false", "report.sort_order=comm, dso", "a.b=1"));
  }
  EXPECT_EQ(said.text(), "");
}

TEST_F(ConfigText, ABadLineOrValueCostsOnlyItselfAndIsNamed) {
  EXPECT_THAT(settings_in("x=1\n[a]\nnonsense\nb=\"open\nc=maybe\nd=off\n[broken\ne=1"),
              ElementsAre("a.c=maybe", "a.d=off"));
  bool c = true, d = true;
  config.apply({{0, "a.c", &c, ""}, {0, "a.d", &d, ""}}, notes);
  EXPECT_TRUE(c && !d);
  for (const int line : {1, 3, 4, 5, 7, 8}) EXPECT_THAT(said.text(), HasSubstr(fmt::format("rc, line {}", line)));

  EXPECT_THAT(settings_in(std::string_view("\xFF\xFE[\0a\0]\0", 8)), ElementsAre());
  EXPECT_THAT(said.text(), HasSubstr("UTF-16"));
}

TEST_F(ConfigText, AChangeKeepsTheRestAndAnyValueComesBack) {
  const std::string text = "# mine\n[a]\n  b = 1\n[c]\n";
  EXPECT_EQ(with_setting(text, "a.b", "2"), "# mine\n[a]\n  b = 2\n[c]\n");
  EXPECT_EQ(with_setting(text, "A.x", "2"), "# mine\n[a]\n  b = 1\n\tx = 2\n[c]\n");
  EXPECT_THAT(settings_in(*with_setting("[a]\nb=0\n[a] b=1", "a.b", "2")), ElementsAre("a.b=2"));
  EXPECT_FALSE(with_setting(text, "nodot", "2"));
  EXPECT_FALSE(with_setting(text, "a]\n[b.c", "2"));
  for (const char* value : {"", " x ", "a#b;c", "\"\\", "x\n[evil]\ny=1"}) {
    EXPECT_THAT(settings_in(*with_setting("[z]", "d.e", value)), ElementsAre(fmt::format("d.e={}", value)));
  }
}

}  // namespace
}  // namespace sonde::cli
