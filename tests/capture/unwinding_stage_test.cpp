#include "capture/stacks/unwinding_stage.h"

#include <gmock/gmock.h>

#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::resolve {
namespace {

using perfdata::truncated_stack_address;
using perfdata::chain_marker::kernel;
using perfdata::chain_marker::user;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Chain = std::vector<uint64_t>;

// One function that calls, and the start of a thread, whose code is at the same address as its place in the file.
constexpr std::string_view two_functions = R"(
  .cfi_startproc; .cfi_undefined rip; call *%rax; hlt; .cfi_endproc
  .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; call *%rax; ret; .cfi_endproc
)";
constexpr uint64_t in_thread_start = 0x1002;
constexpr uint64_t in_function = 0x1006;
constexpr uint64_t in_kernel = 0xffffffff81000000;
constexpr uint64_t sp_and_ip = 1 << 7 | 1 << 8;

class Unwinding : public ::testing::Test, private stream::RecordSink {
 protected:
  Unwinding() {
    sandbox.write("code.s", two_functions);
    sandbox.must("clang --target=x86_64-linux-gnu -c code.s; ld.lld -e 0 --image-base=0 -Ttext=0x1000 code.o -o code");
    event.attr.sample_regs_user = sp_and_ip;
    event.attr.sample_stack_user = 8192;
    builder.events = {event};
  }

  void start(uint64_t kept_registers = 0) {
    output = event;
    output.attr = unwound_attr(event.attr, kept_registers);
    stage.emplace(perfdata::EventTable({event}), perfdata::EventTable({output}), store::SearchOptions(),
                  resolve::LiveSources(), notes, static_cast<RecordSink&>(*this));
    perfdata::Features features;
    features.set_text(perfdata::Feature::arch, "x86_64");
    stage->learn(features);
  }

  void map(uint64_t time) { builder.map(time, 7, 0x1000, 0x1000, sandbox.path("code"), 0x1000); }

  // A sample in a system call.
  void sample(uint64_t time, const Chain& stack) {
    const Chain chain = {kernel, in_kernel, user, in_function};
    const Chain registers = {0x7000, in_function};
    perfdata::Sample sample{{.pid = 7, .tid = 7, .time = time}};
    sample.misc = static_cast<uint16_t>(perfdata::CpuMode::kernel);
    sample.ip = in_kernel;
    sample.callchain = perfdata::Packed(chain);
    sample.user_registers = {perfdata::Registers::bits64, sp_and_ip, perfdata::Packed(registers)};
    sample.user_stack = std::as_bytes(std::span(stack));
    builder.add(sample);
  }

  void send_round(double backlog = 0) {
    for (Bytes& record : std::exchange(builder.records, {})) {
      ASSERT_TRUE(stage->write(std::make_shared<const Bytes>(std::move(record))));
    }
    ASSERT_TRUE(stage->end_round(backlog));
  }

  testing::Sandbox sandbox;
  perfdata::Event event = testing::timer_event(perfdata::sample_field::callchain | perfdata::sample_field::regs_user |
                                               perfdata::sample_field::stack_user);
  perfdata::Event output;
  testing::RecordingBuilder builder;
  Output err;
  Notes notes{err};
  std::optional<capture::UnwindingStage> stage;
  std::vector<Chain> chains;
  std::vector<std::optional<uint64_t>> stack_pointers;
  size_t other_records = 0;

 private:
  Result<> write(const stream::Chunk& chunk) override {
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      if (record.type() != perfdata::RecordType::sample) return void(++other_records);
      perfdata::Sample sample;
      ASSERT_TRUE(perfdata::SampleLayout(output.attr).decode(record, sample));
      Chain& chain = chains.emplace_back();
      for (size_t i = 0; i < sample.callchain.size(); ++i) chain.push_back(sample.callchain[i]);
      stack_pointers.push_back(sample.user_registers.get(7));
    });
    return {};
  }
  Result<> end_round(double) override { return {}; }
  Result<> finish() override { return {}; }
};

TEST_F(Unwinding, WaitsForAMappingThatAnotherRingDeliversLater) {
  start();
  sample(20, {0, in_function, 0, in_thread_start});
  send_round();
  map(10);
  send_round();

  EXPECT_THAT(chains, ElementsAre(Chain{kernel, in_kernel, user, in_function, in_function, in_thread_start}));
  EXPECT_EQ(other_records, 1);
  EXPECT_EQ(describe_truncation(stage->stats()), std::nullopt);
}

TEST_F(Unwinding, MarksAndCountsAStackThatOutgrowsItsCopy) {
  start();
  map(10);
  sample(20, {0, in_thread_start});
  sample(30, {0, in_function});
  send_round();
  ASSERT_TRUE(stage->finish());

  EXPECT_THAT(chains, ElementsAre(Chain{kernel, in_kernel, user, in_function, in_thread_start},
                                  Chain{kernel, in_kernel, user, in_function, in_function, truncated_stack_address}));
  EXPECT_THAT(describe_truncation(stage->stats()).value_or(""),
              AllOf(HasSubstr("50.0% of stacks (1 of 2)"), HasSubstr("8 KB"), HasSubstr("-m")));
}

TEST_F(Unwinding, KeepsSamplesWithoutTheirCallersWhileItIsBehind) {
  start();
  map(10);
  sample(20, {0, in_thread_start});
  send_round();
  sample(30, {0, in_thread_start});
  send_round(0.9);
  send_round(0.1);

  EXPECT_THAT(chains, ElementsAre(Chain{kernel, in_kernel, user, in_function, truncated_stack_address},
                                  Chain{kernel, in_kernel, user, in_function, in_thread_start}));
  EXPECT_THAT(describe_truncation(stage->stats()).value_or(""), HasSubstr("lower -F"));
}

TEST_F(Unwinding, NamesTheFileThatCouldNotBeRead) {
  start();
  builder.map(10, 7, 0x1000, 0x1000, sandbox.path("gone"), 0x1000);
  sample(20, {0, in_thread_start});
  send_round();
  ASSERT_TRUE(stage->finish());

  EXPECT_THAT(chains, ElementsAre(Chain{kernel, in_kernel, user, in_function, truncated_stack_address}));
  EXPECT_THAT(describe_truncation(stage->stats()).value_or(""), HasSubstr("/gone, which could not be read"));
}

TEST_F(Unwinding, StoresTheRegistersThatTheUserAskedFor) {
  start(1 << 7);
  sample(20, {0});
  send_round();
  ASSERT_TRUE(stage->finish());

  EXPECT_THAT(stack_pointers, ElementsAre(0x7000));
}

TEST(BranchCallStack, ReplacesTheUserPartOfTheChain) {
  const Chain by_frame_pointers = {kernel, in_kernel, user, 0x10, 0xbad};
  const std::vector<perfdata::Branch> open_calls = {{.from = 0x20, .to = 0x08}, {.from = 0x30, .to = 0x18}};
  perfdata::Sample sample;
  sample.misc = static_cast<uint16_t>(perfdata::CpuMode::kernel);
  sample.callchain = perfdata::Packed(by_frame_pointers);
  sample.branches = perfdata::Packed(open_calls);

  Chain chain;
  chain_from_branches(sample, chain);

  EXPECT_THAT(chain, ElementsAre(kernel, in_kernel, user, 0x10, user, 0x20, user, 0x30));
}

}  // namespace
}  // namespace sonde::resolve
