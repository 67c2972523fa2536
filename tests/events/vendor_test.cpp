#include <cmath>

#include "events/metrics/formula.h"
#include "events/planned.h"
#include "support/sandbox.h"

namespace sonde::events {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Result<Formula> compile_formula(std::string_view text) {
  const std::map<std::string, std::string> metrics = {{"ipc", "a / b"}, {"loop", "1 + loop"}};
  return Formula::compile(
      text, {.formula_of_metric =
                 [&](auto& name) { return metrics.contains(name) ? std::optional(metrics.at(name)) : std::nullopt; },
             .constant = [](auto& name) { return name == "smt_on" ? std::optional(1.0) : std::nullopt; },
             .has_event = [](auto& name) { return name == "a"; }});
}

// With a = 6 from two PMUs, and b = 3.
double value_of_formula(std::string_view text) {
  const Formula formula = must_have(compile_formula(text));
  std::vector<Formula::Operand> operands;
  for (const std::string& event : formula.events())
    operands.push_back(event == "a" ? Formula::Operand{6, 2} : Formula::Operand{3});
  return formula.evaluate(operands);
}

TEST(Formula, Computes) {
  const std::pair<const char*, double> cases[] = {{"1 + 2 * a - b", 10},         {"a / b / 2", 1},
                                                  {"-(a - b) * 1e1", -30},       {"ipc * 100", 200},
                                                  {"min(a, b) + max(a, 7)", 10}, {"d_ratio(a, b - 3)", 0},
                                                  {"a if b > 5 else b", 3},      {"a > 1 & b > 5 | b < 4", 1},
                                                  {"a / source_count(a)", 3},    {"a % 4", 2}};
  for (const auto& [text, value] : cases) EXPECT_DOUBLE_EQ(value_of_formula(text), value) << text;
  EXPECT_TRUE(std::isnan(value_of_formula("a / (b - 3)")));
}

TEST(Formula, NeedsOnlyTheEventsOfTheBranchThatTheMachineTakes) {
  EXPECT_THAT(
      must_have(compile_formula(R"((cpu@x\,cmask\=1@ if #SMT_on else y) + (z if has_event(z) else L1\-d:u))")).events(),
      ElementsAre("cpu/x,cmask=1/", "L1-d:u"));
}

TEST(Formula, SaysWhatIsWrong) {
  EXPECT_THAT(error_text(compile_formula("a +")), HasSubstr("at its end"));
  EXPECT_THAT(error_text(compile_formula("a b")), HasSubstr("an operator at 'b'"));
  EXPECT_THAT(error_text(compile_formula("#nope")), HasSubstr("#nope"));
  EXPECT_THAT(error_text(compile_formula("loop")), HasSubstr("refers to itself"));
  EXPECT_THAT(error_text(compile_formula(std::string(100000, '('))), HasSubstr("too deeply"));
}

constexpr std::string_view offcore_json =
    "\xEF\xBB\xBF[\r\n"
    R"({"EventName": "OCR.DEMAND", "EventCode": "0xB7, 0xBB", "UMask": "0x1", "MSRIndex": "0x1a6,0x1a7",
        "MSRValue": "0x10001", "CounterMask": "2", "Invert": "0"},
       {"EventName": "INST_RETIRED.ANY", "UMask": "0x1", "Counter": "Fixed counter 0"},
       {"EventName": "ONLY.ATOM", "EventCode": "0x71", "Unit": "cpu_atom"},
       {"EventName": "UNC_M_READS", "EventCode": "0x5", "Unit": "iMC", "ScaleUnit": "64Bytes", "PerPkg": "1"}])";

TEST(VendorEvents, ComeFromTheFolderThatTheMapNamesForThisCpu) {
  const testing::Sandbox box;
  box.write("mapfile.csv",
            "Family-model,Version,Filename,EventType\r\nGenuineIntel-6-5,v1,other,core\r\n"
            "GenuineIntel-6-(4E|5E),v1,skl,core\r\n");
  box.write("skl/cache.JSON", offcore_json);
  Rig rig(machines::skylake());
  rig.selection.json_folder = box.path();
  const Plan plan = must_have(rig.plan("ocr.demand:u,cpu/INST_RETIRED.ANY/"));
  EXPECT_EQ(std::pair(plan[0].attr.config, plan[0].attr.config1), (std::pair<uint64_t, uint64_t>(0x20001b7, 0x10001)));
  EXPECT_EQ(plan[1].attr.config, 0xc0U);
}

TEST(VendorEvents, GoToThePmusOfTheirUnit) {
  const testing::Sandbox box;
  box.write("all.json", offcore_json);
  Rig hybrid(machines::alder_lake()), server(machines::sapphire_rapids());
  hybrid.selection.json_folder = server.selection.json_folder = box.path();
  EXPECT_THAT(names_of(must_have(hybrid.count("only.atom"))), ElementsAre("cpu_atom/only.atom/"));
  const OpenedEvents reads = must_have(server.count("unc_m_reads"));
  ASSERT_EQ(reads.events.size(), 2U);
  EXPECT_EQ(std::pair(reads.events[1].scale, reads.events[1].unit), std::pair(64.0, std::string("Bytes")));
}

TEST(VendorEvents, ArmsComeFromTheArchitecturesFiles) {
  const testing::Sandbox box;
  box.write("common.json", R"([{"EventName": "LD_SPEC", "EventCode": "0x70"}])");
  box.write("arm/n1/spec.json", R"([{"ArchStdEvent": "LD_SPEC"}])");
  Rig rig(machines::arm64());
  rig.selection.json_folder = box.path("arm/n1");
  EXPECT_EQ(must_have(rig.plan("ld_spec")).front().attr.config, 0x70U);
}

TEST(VendorEvents, ABadFileIsNamedWithItsLine) {
  const testing::Sandbox box;
  box.write("bad.json", "[\n{\"EventName\": }]");
  Rig rig(machines::skylake());
  rig.selection.json_folder = box.path();
  EXPECT_THAT(error_text(rig.plan("cycles")), ::testing::AllOf(HasSubstr("bad.json"), HasSubstr("line 2")));
}

// libpfm4 detects the CPU once in a process, so each of these needs one of its own.
void exit_with_pfm_verdict(const std::string& text, uint64_t config, std::string_view levels = "u") {
  ::setenv("LIBPFM_FORCE_PMU", "skl", 1);
  const Result<Plan> plan = Rig(machines::skylake()).plan(text);
  const perfdata::Attr& attr = plan.value().front().attr;
  const std::string counted = std::string(attr.exclude_user ? "" : "u") + (attr.exclude_kernel ? "" : "k");
  std::_Exit(attr.config == config && counted == levels ? 0 : 1);
}

TEST(VendorEventsDeathTest, ComeFromLibpfm) {
#ifndef __x86_64__
  GTEST_SKIP() << "libpfm4 has Intel's tables only on x86";
#endif
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_pfm_verdict("mem_load_retired.l3_miss:u", 0x20d1), ::testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_with_pfm_verdict("MEM_LOAD_RETIRED:L3_MISS:c=1:u", 0x10020d1), ::testing::ExitedWithCode(0), "");
  for (const auto& [modifiers, levels] : {std::pair("", "uk"), {":u=1:k=0", "u"}, {":k=1", "k"}, {":u:k", "uk"}}) {
    EXPECT_EXIT(exit_with_pfm_verdict(std::string("MEM_LOAD_RETIRED:L3_MISS") + modifiers, 0x20d1, levels),
                ::testing::ExitedWithCode(0), "")
        << modifiers;
  }
}

}  // namespace
}  // namespace sonde::events
