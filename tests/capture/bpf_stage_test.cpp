#include "capture/bpf/bpf_stage.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "store/bpf_search.h"
#include "support/fake_bpf.h"
#include "support/recording_builder.h"

namespace sonde::capture {
namespace {

using ::testing::ElementsAre;

class BpfStaging : public ::testing::Test, public stream::RecordSink {
 protected:
  // Keeps each KSYMBOL as "TIME +NAME" or "TIME -ADDRESS".
  Result<> write(const stream::Chunk& chunk) override {
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      if (record.type() != perfdata::RecordType::ksymbol) return;
      const auto symbol = std::get<perfdata::KsymbolRecord>(*perfdata::decode_side_band(record, events.layout(0)));
      announced.push_back(symbol.is_removal ? fmt::format("{} -{:x}", events.time_of(record), symbol.address)
                                            : fmt::format("{} +{}", events.time_of(record), symbol.name));
    });
    return {};
  }
  Result<> end_round(double) override { return {}; }
  Result<> finish() override { return {}; }

  void send_sample(BpfStage& stage, uint64_t time) {
    ASSERT_TRUE(
        stage.write(std::make_shared<const Bytes>(testing::RecordingBuilder().sample(time, 1, {1}).records.back())));
    ASSERT_TRUE(stage.end_round(0));
  }

  testing::FakeBpf kernel;
  perfdata::EventTable events{{testing::timer_event()}};
  Output messages;
  Notes notes{messages};
  std::vector<std::string> announced;
};

TEST_F(BpfStaging, AnnouncesOtherProcessesProgramsBeforeTheirSamples) {
  BpfStage stage(kernel, events, BpfStage::Hears::only_the_targets_loads, notes, *this);
  kernel.load(1, "early", 0x1000, 64);
  send_sample(stage, 10);
  kernel.programs.clear();
  kernel.load(2, "successor", 0x1020, 64);
  send_sample(stage, 20);
  EXPECT_THAT(announced,
              ElementsAre("0 +bpf_prog_0100000000000000_early", "10 -1000", "10 +bpf_prog_0200000000000000_successor"));

  perfdata::Features features;
  stage.describe(features);
  EXPECT_EQ(perfdata::decode_bpf_programs(features).size(), 2U);
  stage.forget_unloaded();
  stage.describe(features);
  EXPECT_THAT(perfdata::decode_bpf_programs(features), ElementsAre(::testing::Key(2U)));
}

TEST_F(BpfStaging, LosesOnlyWhatCannotBeRead) {
  BpfStage stage(kernel, events, BpfStage::Hears::every_load, notes, *this);
  kernel.programs[1] = tl::unexpected(ENOENT);
  kernel.load(2, "types_gone", 0x1000, 64, 7);
  kernel.load(3, "types_damaged", 0x2000, 64, 8);
  kernel.tables[8] = Bytes(40, std::byte{0xeb});
  send_sample(stage, 10);
  kernel.load(4, "kernel_tells", 0x3000, 64);
  send_sample(stage, 20);
  kernel.refusal = EPERM;
  send_sample(stage, 30);
  EXPECT_THAT(announced,
              ElementsAre("0 +bpf_prog_0200000000000000_types_gone", "0 +bpf_prog_0300000000000000_types_damaged"));
  EXPECT_EQ(messages.text(), "");

  perfdata::Features features;
  stage.describe(features);
  const store::BpfSearch search(features);
  EXPECT_EQ(search.find("bpf_prog_0400000000000000_kernel_tells", 0x3000, 64).bytes.size(), 64U);
  EXPECT_TRUE(search.find("bpf_prog_0500000000000000_kernel_tells", 0x3000, 64).bytes.empty());
}

}  // namespace
}  // namespace sonde::capture
