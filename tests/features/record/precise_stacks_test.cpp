// Samples of PEBS and IBS, whose stack is copied some instructions after their address.
#include <gmock/gmock.h>

#include "support/image_fixture.h"
#include "support/recording_builder.h"

namespace sonde::features {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Only `start` has no caller. No function moves the stack pointer, so a stack is just its return addresses.
constexpr std::string_view calling_functions = R"(
  .macro function name; .type \name,@function; \name: .cfi_startproc; .endm
  .macro end_of name; ret; .cfi_endproc; .size \name,.-\name; .endm
  function start; .cfi_undefined rip
    call left; after_left: call right; after_right: end_of start
  function left; call leaf; after_leaf: call jumper; after_jumper: end_of left
  function right; call other; after_other: call *%rax; after_pointer: end_of right
  function jumper; jmp leaf; end_of jumper
  function leaf; nop; end_of leaf
  function other; nop; end_of other
)";

class PreciseStacks : public testing::ImageFixture {
 protected:
  PreciseStacks() {
    sandbox.write("code.s", calling_functions);
    sandbox.must("clang --target=x86_64-linux-gnu -c code.s; ld.lld -e 0 --image-base=0 -Ttext=0x1000 code.o -o code");
    event.attr.type = perfdata::event_type::hardware;
    event.attr.precise_ip = 2;
    event.attr.sample_regs_user = 1 << 7 | 1 << 8;
    event.attr.sample_stack_user = 8192;
  }

  // Of a sample in `leaf`, read as it is and after unwinding it as `record -g` does.
  std::string stack_of(const std::vector<std::string>& return_addresses, uint16_t misc = 0) {
    const uint64_t leaf = raw(address_in("code", "leaf"));
    const std::vector<uint64_t> registers = {0x7000, leaf};
    std::vector<uint64_t> words;
    words.reserve(return_addresses.size());
    for (const std::string& label : return_addresses) words.push_back(raw(address_in("code", label)));
    perfdata::Sample sample{{.pid = 7, .tid = 7, .time = 2}};
    sample.misc = misc | static_cast<uint16_t>(perfdata::CpuMode::user);
    sample.ip = leaf;
    sample.user_registers = {perfdata::Registers::bits64, event.attr.sample_regs_user, perfdata::Packed(registers)};
    sample.user_stack = std::as_bytes(std::span(words));
    std::vector<uint64_t> chain;
    if (!interrupted_in.empty()) chain = {perfdata::chain_marker::user, raw(address_in("code", interrupted_in))};
    sample.callchain = perfdata::Packed(chain);
    testing::RecordingBuilder recording({event});
    recording.features.set_text(perfdata::Feature::cpu_id, cpu_id);
    recording.features.set_text(perfdata::Feature::arch, "x86_64");
    recording.map(1, 7, 0x1000, 0x1000, sandbox.path("code"), 0x1000).add(sample).write(sandbox.path("perf.data"));

    const std::string names = R"( -F ip,sym | awk 'NF { printf "%s;", $2 }')";
    const testing::Outcome read = sandbox.run("sonde script" + names);
    EXPECT_EQ(sandbox.must("sonde inject --convert-callchain -i perf.data -o unwound; sonde script -i unwound" + names),
              read.out);
    said = read.err;
    return read.out;
  }

  perfdata::Event event = testing::timer_event(perfdata::sample_field::callchain | perfdata::sample_field::regs_user |
                                               perfdata::sample_field::stack_user);
  std::string cpu_id = "GenuineIntel,6,158,10";  // Coffee Lake.
  std::string interrupted_in;
  std::string said;
};

TEST_F(PreciseStacks, AreWholeWhereTheCodeMakesTheirCalls) {
  EXPECT_EQ(stack_of({"after_leaf", "after_left"}), "leaf;left;start;");
  EXPECT_EQ(stack_of({"after_jumper", "after_left"}), "leaf;left;start;");
  EXPECT_EQ(said, "");
}

TEST_F(PreciseStacks, EndInAMarkBeforeAFrameOfALaterMoment) {
  EXPECT_EQ(stack_of({"after_other", "after_right"}), "leaf;[truncated];");
  EXPECT_THAT(said, AllOf(HasSubstr("precise event"), Not(HasSubstr("unwind entry"))));
  EXPECT_EQ(stack_of({"after_left"}), "leaf;[truncated];");
  EXPECT_EQ(stack_of({"after_pointer", "after_right"}), "leaf;[truncated];");
  EXPECT_EQ(stack_of({"after_leaf", "after_right"}), "leaf;left;[truncated];");
  EXPECT_EQ(stack_of({"other"}), "leaf;[truncated];");
  EXPECT_THAT(said, HasSubstr("precise event"));
}

TEST_F(PreciseStacks, GoThroughAnIndirectCallWhereTheRegistersAreThoseOfTheSample) {
  cpu_id = "GenuineIntel,6,154,3";  // Alder Lake.
  EXPECT_EQ(stack_of({"after_pointer", "after_right"}), "leaf;right;start;");
  EXPECT_EQ(stack_of({"after_other", "after_right"}), "leaf;[truncated];");
}

TEST_F(PreciseStacks, AreSettledByTheKernelsChainWhereTheRegistersAreThoseOfTheInterrupt) {
  interrupted_in = "leaf";
  EXPECT_EQ(stack_of({"after_pointer", "after_right"}), "leaf;right;start;");
  interrupted_in = "other";
  EXPECT_EQ(stack_of({"after_leaf", "after_left"}), "leaf;[truncated];");
}

TEST_F(PreciseStacks, AreKnownByTheSampleWhereTheEventIsIbsItself) {
  event.attr.type = 11;
  event.attr.precise_ip = 0;
  EXPECT_EQ(stack_of({"after_pointer", "after_right"}, perfdata::misc_flag::exact_ip), "leaf;[truncated];");
  EXPECT_EQ(stack_of({"after_pointer", "after_right"}), "leaf;right;start;");
}

TEST_F(PreciseStacks, AreNotThoseOfATimerWhateverItsPrecision) {
  event.attr.type = perfdata::event_type::software;
  EXPECT_EQ(stack_of({"after_pointer", "after_right"}), "leaf;right;start;");
}

}  // namespace
}  // namespace sonde::features
