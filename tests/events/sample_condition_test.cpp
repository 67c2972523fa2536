#include "events/sample_condition.h"

#include <gmock/gmock.h>

#include "support/sandbox.h"

namespace sonde::events {
namespace {

perfdata::Attr attr_with_cpu() {
  perfdata::Attr attr;
  attr.sample_type = perfdata::sample_field::cpu | perfdata::sample_field::data_src;
  return attr;
}

TEST(SampleCondition, NeedsOneChoiceOfEveryClause) {
  perfdata::Sample sample;
  sample.cpu = 2;
  sample.period = 1000;
  sample.data_src = 2;
  const std::pair<std::string_view, bool> cases[] = {{"period >= 1000", true},
                                                     {"period>1000", false},
                                                     {"CPU == 0 || cpu == 2, period & 0x8", true},
                                                     {"cpu == 2, period != 1000", false},
                                                     {"(cpu < 3) && (period <= 999)", false},
                                                     {"mem_op == load", true},
                                                     {"mem_op == store", false}};
  for (const auto& [text, is_met] : cases)
    EXPECT_EQ(SampleCondition::parse(text, attr_with_cpu()).value().is_met_by(sample), is_met) << text;
}

TEST(SampleCondition, SaysWhatIsWrong) {
  const std::pair<std::string_view, std::string_view> cases[] = {{"addr > 1", "add -d"},
                                                                 {"perod > 1", "did you mean 'period'"},
                                                                 {"mem_op == lode", "load=2"},
                                                                 {"period", "write one such as"},
                                                                 {"uid == 0", "with -u"}};
  for (const auto& [text, remedy] : cases)
    EXPECT_THAT(SampleCondition::parse(text, attr_with_cpu()).error().remedy, ::testing::HasSubstr(remedy));
}

TEST(SampleCondition, DropsSamplesFromARecording) {
  const testing::Sandbox box;
  const auto addresses = [&](std::string_view options) {
    return box.must("sonde record -q -d -c 1 -e page-faults:u " + std::string(options) +
                    " true && sonde script -F addr | awk '{ print ($1 ~ /^7/ ? \"high\" : \"low\") }' | sort -u");
  };
  EXPECT_THAT(addresses(""), ::testing::HasSubstr("low\n"));
  EXPECT_THAT(addresses("--filter 'addr >= 0x700000000000, addr < 0x800000000000'"),
              ::testing::Not(::testing::HasSubstr("low")));
}

}  // namespace
}  // namespace sonde::events
