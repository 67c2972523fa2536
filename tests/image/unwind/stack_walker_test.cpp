// Made-up stacks, for what real programs do too rarely or on another CPU. Each label names a place where a frame
// stands.
#include <random>

#include <gmock/gmock.h>

#include "image/unwind/assembled_code.h"

namespace sonde::testing {
namespace {

constexpr uint64_t stack_word(uint64_t index) { return AssembledCode::stack_start + 8 * index; }

constexpr unsigned rbx = 3;
constexpr unsigned rbp = 6;
constexpr std::string_view x86_64_functions = R"(
  .cfi_startproc; .cfi_undefined rip
  call *%rax
in_start: hlt
  .cfi_endproc

.Lframed: .cfi_startproc
  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
  mov %rsp, %rbp; .cfi_def_cfa_register rbp
  call *%rax
in_framed: call .Lplain
after_direct_call: call .Lbare_leaf
after_bare_leaf: nop
not_after_call: leave; .cfi_def_cfa rsp, 8
  ret
  .cfi_endproc

.Lplain: .cfi_startproc
  push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16
  call *8(%rax)
in_plain: pop %rbx; .cfi_def_cfa_offset 8
  ret
  .cfi_endproc

  .cfi_startproc; .cfi_def_cfa rbx, 8
  call *0x100(%rax, %rcx, 8)
in_rbx_based: ret
  .cfi_endproc

  .cfi_startproc; .cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff  # The CFA is an expression that jumps to itself.
endless: ret
  .cfi_endproc

in_assembly: mulx %rax, %rbp, %rbx
  dec %rcx; jnz in_assembly
  add $8, %rsp; pop %rbp; pop %rbx; ret

.Lbare_leaf: nop
in_bare_leaf: jmp *%rax
  push %rbp
in_bare_prologue: mov %rsp, %rbp
  call *%rax
in_bare_framed: leave
bare_return: ret
  nop
restorer: mov $15, %rax; syscall
)";

class X86Walk : public ::testing::Test {
 protected:
  AssembledCode code{image::UnwindCpu::x86_64, x86_64_functions};
};

TEST_F(X86Walk, RestoresARegisterThatAnOuterFrameIsFoundThrough) {
  EXPECT_EQ(code.walk({"in_plain", {{rbx, 0}}, {stack_word(4), code["in_rbx_based"], 0, 0, code["in_start"]}}),
            "in_plain in_rbx_based in_start");
}

TEST_F(X86Walk, MakesNoFrameOfAWordThatIsNoReturnAddress) {
  for (const uint64_t word : {uint64_t{0}, stack_word(0), code["not_after_call"], UINT64_MAX}) {
    EXPECT_EQ(code.walk({"in_plain", {}, {0, word, 0, code["in_start"]}}), "in_plain (no rule)");
  }
}

TEST_F(X86Walk, EndsWhereAFramePointerOrAnExpressionLoops) {
  EXPECT_EQ(code.walk({"in_framed", {{rbp, stack_word(0)}}, {stack_word(0), code["in_framed"]}}),
            "in_framed in_framed (no rule)");
  EXPECT_THAT(code.walk({"endless", {}, {code["in_start"]}}), ::testing::StartsWith("endless ("));
}

TEST_F(X86Walk, JoinsTheKernelsWalkWhileFramesKeepRecords) {
  const uint64_t framed = code["in_framed"];
  AssembledCode::Thread thread{"in_plain", {{rbp, stack_word(2)}}, {0, framed, stack_word(100), framed}};
  thread.kernel_walk = {framed, framed, code["in_start"]};
  EXPECT_EQ(code.walk(thread), "in_plain in_framed in_framed in_framed in_start");

  // The record after in_plain is that of some frame further out, so the kernel's walk has left a gap.
  thread.kernel_walk = {framed, code["in_plain"], code["in_start"]};
  EXPECT_EQ(code.walk(thread), "in_plain in_framed in_framed in_plain (copy ended)");
}

TEST_F(X86Walk, DoesNotJoinAWalkThatWentElsewhere) {
  const uint64_t framed = code["in_framed"];
  const uint64_t start = code["in_start"];
  EXPECT_EQ(code.walk({"in_framed", {{rbp, stack_word(0)}}, {stack_word(100), framed}, {start, start}}),
            "in_framed in_framed (copy ended)");
  EXPECT_EQ(code.walk({"in_plain", {{rbp, stack_word(100)}}, {0}, {start}}), "in_plain (copy ended)");
}

TEST_F(X86Walk, FollowsCodeWithoutAnEntryWhereItsFrameIsPlain) {
  const uint64_t start = code["in_start"];
  EXPECT_EQ(code.walk({"in_bare_leaf", {{rbp, stack_word(1)}}, {code["after_bare_leaf"], 0, start}}),
            "in_bare_leaf after_bare_leaf in_start");
  EXPECT_EQ(code.walk({"in_bare_framed", {{rbp, stack_word(1)}}, {0, 0, start}}), "in_bare_framed in_start");
  EXPECT_EQ(code.walk({"in_bare_prologue", {{rbp, 0}}, {0, start}}), "in_bare_prologue in_start");
  EXPECT_EQ(code.walk({"bare_return", {{rbp, 0}}, {start}}), "bare_return in_start");
}

TEST_F(X86Walk, TracesAssemblyWithoutAnEntryToItsReturn) {
  const uint64_t start = code["in_start"];
  EXPECT_EQ(code.walk({"in_assembly", {{rbp, 42}}, {start, stack_word(4), 0, code["in_framed"], 0, start}}),
            "in_assembly in_framed in_start");
}

TEST_F(X86Walk, DoesNotTakeAnOuterFramesRecordForThatOfCodeWithoutAnEntry) {
  EXPECT_EQ(code.walk({"in_bare_leaf", {{rbp, stack_word(1)}}, {0, 0, code["in_start"]}}), "in_bare_leaf (no rule)");
  EXPECT_EQ(code.walk({"bare_return", {{rbp, stack_word(1)}}, {code["in_bare_framed"], 0, code["after_direct_call"]}}),
            "bare_return in_bare_framed (no rule)");
}

// Past the indirect jump, the way out runs into the next function, where the frame seems empty.
TEST(TracedCode, EndsWhereAnOldReturnAddressFitsAsWellAsTheTrueOne) {
  AssembledCode code(image::UnwindCpu::x86_64, std::string(x86_64_functions) + R"(
    .Ldispatch: sub $16, %rsp
    in_dispatch: jmp *%rax
      ret
      call .Ldispatch
    long_gone: ret)");
  EXPECT_EQ(code.walk({.at = "in_dispatch", .stack = {code["long_gone"], 0, code["in_start"]}, .sp = stack_word(1)}),
            "in_dispatch (no rule)");
  EXPECT_EQ(code.walk({.at = "in_dispatch", .stack = {0, 0, code["in_start"]}, .sp = stack_word(1)}),
            "in_dispatch in_start");
}

TEST_F(X86Walk, CrossesASignalFrameWhoseStubHasNoEntry) {
  std::vector<uint64_t> stack(40);
  stack[1] = code["restorer"];
  stack[2 + 20] = stack_word(30);
  stack[2 + 21] = code["bare_return"];
  stack[30] = code["in_start"];
  EXPECT_EQ(code.walk({"in_plain", {}, stack}), "in_plain restorer bare_return in_start");
}

TEST_F(X86Walk, CrossesGeneratedCodeByFramePointers) {
  const uint64_t jit = AssembledCode::generated;
  EXPECT_EQ(code.walk({"generated", {{rbp, stack_word(1)}}, {0, stack_word(3), jit, 0, code["in_start"]}}),
            "generated generated in_start");
  EXPECT_EQ(code.walk({"generated", {{rbp, 42}}, {0, code["in_start"]}}), "generated (no rule)");
}

TEST(PythonTrampoline, IsCrossedWithOrWithoutAFrameRecord) {
  AssembledCode code(image::UnwindCpu::x86_64, std::string(x86_64_functions) + ".section .PyRuntime, \"aw\"; .quad 0");
  const uint64_t jit = AssembledCode::generated;
  const uint64_t plain = code["in_plain"];
  const uint64_t start = code["in_start"];
  for (const uint64_t frame_pointer : {uint64_t{42}, stack_word(2), stack_word(4)}) {
    EXPECT_EQ(code.walk({"in_plain", {{rbp, frame_pointer}}, {0, jit, 0, plain, 0, start}}),
              "in_plain generated in_plain in_start");
  }
  EXPECT_EQ(code.walk({"generated", {{rbp, 42}}, {start, plain, 0, start}}), "generated in_plain in_start");
  EXPECT_EQ(code.walk({.at = "generated", .stack = {plain, start, start}, .sp = stack_word(1)}),
            "generated in_plain in_start");
}

TEST_F(X86Walk, GivesTheBoundsOfAFunctionFromItsEntry) {
  const auto range = code.table().function_at(LinkAddress{code["in_plain"]});
  ASSERT_TRUE(range);
  EXPECT_EQ(raw(range->start), code["in_plain"] - 4);
  EXPECT_EQ(range->size, 6);
  EXPECT_FALSE(code.table().function_at(LinkAddress{code["in_bare_leaf"]}));
}

// Whatever the tables say, a walk ends, and starts with the sampled instruction.
TEST_F(X86Walk, SurvivesDamagedTables) {
  std::mt19937_64 random(1);
  const auto damaged = [&](std::string_view name) {
    const ByteSpan sound = code.file().contents(name);
    Bytes bytes(sound.begin(), sound.end() - (random() % 8 == 0 ? random() % sound.size() : 0));
    for (uint64_t left = random() % 6; left > 0; --left)
      bytes[random() % bytes.size()] = static_cast<std::byte>(random());
    return bytes;
  };
  const std::vector<uint64_t> stack = {stack_word(4),    code["in_rbx_based"], stack_word(5),   code["in_framed"],
                                       code["in_plain"], stack_word(0),        code["in_start"]};
  std::set<std::string> outcomes;
  for (int round = 0; round < 1500; ++round) {
    const Bytes frames = damaged(".eh_frame");
    const Bytes header = round % 2 ? damaged(".eh_frame_hdr") : Bytes();
    code.replace_table(std::make_unique<image::UnwindTable>(
        image::UnwindSources{.eh_frame = {code.file().section(".eh_frame")->address, frames},
                             .eh_frame_header = {code.file().section(".eh_frame_hdr")->address, header},
                             .debug_frame = [&] { return ByteSpan(frames); },
                             .go = image::GoTable(frames)}));
    for (const char* at : {"in_plain", "in_framed", "in_rbx_based", "endless"}) {
      const std::string outcome = code.walk({at, {{rbx, stack_word(1)}, {rbp, stack_word(2)}}, stack});
      ASSERT_THAT(outcome, ::testing::StartsWith(at));
      outcomes.insert(outcome);
    }
  }
  EXPECT_GT(outcomes.size(), 10);
}

constexpr unsigned x29 = 29;
constexpr unsigned x30 = 30;
constexpr std::string_view arm64_functions = R"(
  .cfi_startproc; .cfi_undefined x30
  blr x0
in_start: nop
  .cfi_endproc

  .cfi_startproc
  hint #25; .cfi_negate_ra_state
  stp x29, x30, [sp, #-32]!; .cfi_def_cfa_offset 32; .cfi_offset x29, -32; .cfi_offset x30, -24
  mov x29, sp
  bl leaf
in_signed: ret
  .cfi_endproc

  .cfi_startproc
leaf: sub sp, sp, #16; .cfi_def_cfa_offset 16
  blr x0
in_leaf: ret
  .cfi_endproc

  nop
sigreturn: mov x8, #139; svc #0

.Lbare: stp d8, d9, [sp, #-16]!
in_bare_loop: subs x0, x0, #1; b.ne in_bare_loop
  ldp d8, d9, [sp], #16; ret
  sub sp, sp, #32; stp x19, x30, [sp]
  bl .Lbare
after_bare_call: ldp x19, x30, [sp]; add sp, sp, #32; ret

  .section .plt, "ax"
  stp x16, x30, [sp, #-16]!
in_plt_head: .fill 7, 4, 0xd503201f
in_plt_entry: br x17
)";

class Arm64Walk : public ::testing::Test {
 protected:
  AssembledCode code{image::UnwindCpu::arm64, arm64_functions};
};

TEST_F(Arm64Walk, TakesALeafsCallerFromTheLinkRegister) {
  EXPECT_EQ(code.walk({"leaf", {{x30, code["in_signed"]}}, {0, code["in_start"], 0, 0}}), "leaf in_signed in_start");
}

TEST_F(Arm64Walk, NeverTakesTheLinkRegisterTwice) {
  EXPECT_EQ(code.walk({"leaf", {{x30, code["in_leaf"]}}, std::vector<uint64_t>(20)}), "leaf in_leaf (no rule)");
}

TEST_F(Arm64Walk, RemovesSignaturesOfAnyWidth) {
  for (const uint64_t signature : {0x002bULL << 48, 0x007fULL << 48, 0x5a5aULL << 39}) {
    EXPECT_EQ(code.walk({"in_signed", {}, {0, code["in_start"] | signature, 0, 0}}), "in_signed in_start");
  }
}

TEST_F(Arm64Walk, CrossesASignalFrameIntoALeaf) {
  constexpr size_t saved_x0 = 4 + 312 / 8;
  std::vector<uint64_t> stack(100);
  stack[1] = code["sigreturn"];
  stack[saved_x0 + 30] = code["in_start"];
  stack[saved_x0 + 31] = stack_word(90);
  stack[saved_x0 + 32] = code["leaf"];
  EXPECT_EQ(code.walk({"in_signed", {}, stack}), "in_signed sigreturn leaf in_start");
}

TEST_F(Arm64Walk, TracesCodeWithoutAnEntry) {
  EXPECT_EQ(code.walk({"in_bare_loop", {{x30, code["in_start"]}}, {0, 0}}), "in_bare_loop in_start");
  EXPECT_EQ(code.walk({"in_bare_loop", {{x30, code["after_bare_call"]}}, {0, 0, 0, code["in_start"], 0, 0}}),
            "in_bare_loop after_bare_call in_start");
}

TEST_F(Arm64Walk, LeavesLinkageStubs) {
  EXPECT_EQ(code.walk({"in_plt_entry", {{x30, code["in_start"]}}, {0}}), "in_plt_entry in_start");
  EXPECT_EQ(code.walk({"in_plt_head", {{x30, 0}}, {0, code["in_start"]}}), "in_plt_head in_start");
}

TEST_F(Arm64Walk, FindsTheStackPointerAgainAfterGeneratedCode) {
  EXPECT_EQ(
      code.walk(
          {"generated", {{x29, stack_word(0)}}, {stack_word(6), code["in_signed"], 0, 0, 0, 0, 0, code["in_start"]}}),
      "generated in_signed in_start");
}

}  // namespace
}  // namespace sonde::testing
