#include "perfdata/bpf_programs.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

class BpfNames : public RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    if (IsSkipped()) return;
    if (!testing::may_use_bpf()) GTEST_SKIP() << "BPF programs cannot be read here";
    // From a copy of the source, so that only BTF knows its lines.
    must(R"(cp "$PROGRAMS/spinner.bpf.c" . && clang-19 -target bpf -O2 -g -c spinner.bpf.c && rm spinner.bpf.c
            cc "$PROGRAMS/run_bpf.c" -lbpf -o run_bpf)");
  }

  void expect_names(std::string_view reader) const {
    const std::string report = must(fmt::format("{} report -i perf.data --stdio --sort sym", reader));
    for (const std::string name : {"spin_in_the_main_program", "spin_in_a_sub_program"}) {
      EXPECT_THAT(report, ::testing::ContainsRegex("[1-9][0-9]\\.[0-9]+% +\\[k\\] bpf_prog_[0-9a-f]{16}_" + name))
          << reader;
    }
  }

  void expect_lines() const {
    EXPECT_THAT(must("sonde report --stdio --sort sym,srcline"),
                ::testing::AllOf(::testing::ContainsRegex("spin_in_a_sub_program +spinner.bpf.c:6"),
                                 ::testing::ContainsRegex("spin_in_the_main_program +spinner.bpf.c:12")));
  }

  // Records a process whose program was loaded before.
  void attach(std::string_view options) const {
    succeed(fmt::format(R"(
      ./run_bpf spinner.bpf.o 200 . go & runner=$!
      await loaded
      sonde record -N -e cpu-clock -F 999 -o perf.data {} -p $runner -- sh -c "touch go; tail -s 0.05 --pid $runner -f /dev/null"
      wait $runner)",
                        options));
  }
};

TEST_F(BpfNames, OfAProgramLoadedBeforeTheRecording) {
  attach("");
  expect_names("sonde");
  expect_names("perf");
  expect_lines();
  EXPECT_THAT(must("perf report -i perf.data --header-only"),
              ::testing::ContainsRegex("sub_prog 1: bpf_prog_.*_spin_in_a_sub_program"));
}

TEST_F(BpfNames, AreNotAskedForUnderNoBpfEvent) {
  attach("--no-bpf-event");
  EXPECT_EQ(stored().count(perfdata::RecordType::bpf_event), 0U);
  EXPECT_FALSE(stored().metadata.features.has(perfdata::Feature::bpf_program_info));
}

TEST_F(BpfNames, AndCodeOfAProgramThatCameAndWent) {
  succeed("sonde record -N -e cpu-clock -F 999 -o perf.data ./run_bpf spinner.bpf.o 400");
  expect_names("perf");
  expect_lines();
  const std::string name = must("sonde script -F ip,sym | grep -o 'bpf_prog_.*_main_program' | sed -n 1p");
  EXPECT_THAT(
      must(fmt::format("sonde annotate --stdio -s {}", name)),
      ::testing::AllOf(::testing::HasSubstr("// The outer hot line."), ::testing::HasSubstr("_spin_in_a_sub_program")));
}

TEST_F(BpfNames, InPerfsRecording) {
  succeed("perf record -N -e cpu-clock -F 999 -o perf.data ./run_bpf spinner.bpf.o 400");
  expect_names("sonde");
  const auto programs = perfdata::decode_bpf_programs(stored().metadata.features);
  const auto is_ours = [](const auto& entry) {
    return std::string_view(entry.second->info.name).starts_with("spin_in");
  };
  if (std::ranges::none_of(programs, is_ours)) GTEST_SKIP() << "this perf did not keep the program";
  expect_lines();
}

TEST_F(BpfNames, SurviveDamageToEveryByteOfTheirFeatures) {
  attach("");
  const perfdata::Features whole = stored().metadata.features;
  size_t lines = 0;
  for (const auto feature : {perfdata::Feature::bpf_program_info, perfdata::Feature::bpf_btf}) {
    // Only ours, however many programs the machine has.
    perfdata::BpfPrograms programs = perfdata::decode_bpf_programs(whole);
    std::erase_if(programs,
                  [](const auto& entry) { return !std::string_view(entry.second->info.name).starts_with("spin_in"); });
    perfdata::Features features;
    perfdata::encode_bpf_programs({*programs.begin()}, features);
    const Bytes sound = features.sections().at(feature);
    for (size_t at = 0; at < sound.size(); ++at) {
      Bytes damaged = sound;
      damaged[at] = ~damaged[at];
      features.set(feature, std::move(damaged));
      for (const auto& [id, program] : perfdata::decode_bpf_programs(features)) {
        for (const auto& function : program->functions())
          EXPECT_TRUE(function.code.empty() || function.code.size() == function.size);
        lines += program->lines().size();
      }
    }
  }
  EXPECT_GT(lines, 0U);
}

}  // namespace
}  // namespace sonde::testing
