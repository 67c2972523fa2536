// V8's tables and machine code, made by hand.
#include <gtest/gtest.h>

#include "runtimes/v8/frame_state.h"
#include "runtimes/v8/functions.h"
#include "runtimes/v8/maglev_tables.h"
#include "runtimes/v8/position_tables.h"

namespace sonde::runtimes::v8 {
namespace {

Bytes bytes_of(std::initializer_list<uint8_t> numbers) {
  Bytes bytes;
  for (const uint8_t number : numbers) bytes.push_back(std::byte{number});
  return bytes;
}

TEST(V8Positions, AnOffsetHasThePositionOfTheLastEntryBeforeIt) {
  // Offset -1 at character 9, an expression at 4 and character 19, and a statement at 10 and character 14.
  const PositionTable table(bytes_of({0, 40, 11, 40, 12, 19}));
  EXPECT_EQ(table.at(-2).character, -1);
  EXPECT_EQ(table.at(3).character, 9);
  EXPECT_EQ(table.at(4).character, 19);
  EXPECT_EQ(table.at(1000).character, 14);
  EXPECT_EQ(table.at(1000).inlining, -1);
}

TEST(V8Positions, ATableEndsWhereItIsCutOrItsOffsetOverflows) {
  EXPECT_EQ(PositionTable(bytes_of({0, 40, 2, 0x80})).at(100).character, 9);
  EXPECT_EQ(PositionTable(bytes_of({0, 40, 0xfe, 0xff, 0xff, 0xff, 0x7f, 40})).at(INT64_MAX).character, 9);
  const Bytes largest_step = bytes_of({0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 40});
  EXPECT_EQ(PositionTable(largest_step).at(INT64_MAX).character, -1);
}

TEST(V8Positions, APositionSaysWhichInlinedCallItIsIn) {
  const auto position = SourcePosition::unpack(3ULL << 31 | 101 << 1);
  EXPECT_EQ(position.character, 100);
  EXPECT_EQ(position.inlining, 2);
  EXPECT_EQ(SourcePosition::unpack(101 << 1 | 1).character, -1);
}

TEST(V8Positions, BaselineCodeLeadsToItsBytecode) {
  // Four prefixes, and one instruction with one operand.
  const Bytes sizes = bytes_of({1, 1, 1, 1, 2, 1, 1, 1, 1, 3, 1, 1, 1, 1, 5});
  const Bytes bytecode = bytes_of({4, 9, 0, 4, 9, 9, 4, 9}), lengths = bytes_of({10, 5, 20, 3});
  const auto at = [&](uint64_t offset) { return bytecode_offset_in_baseline(lengths, bytecode, sizes, offset); };
  EXPECT_EQ(at(9), -1);
  EXPECT_EQ(at(10), 0);
  EXPECT_EQ(at(15), 2);
  EXPECT_EQ(at(35), 6);
  EXPECT_EQ(at(38), std::nullopt);
  EXPECT_EQ(bytecode_offset_in_baseline(lengths, bytes_of({200, 9}), sizes, 10), std::nullopt);
  EXPECT_EQ(bytecode_offset_in_baseline(lengths, bytecode, {}, 10), std::nullopt);
}

TEST(V8Maglev, OnlyCallsThatCanEndTheCodeAreListed) {
  // Two bytes for an offset, one for a number, and one for registers.
  const Bytes table = bytes_of({0, 0, 0, 0, 2, 0, 0, 0, 0xa3, 0, 0, 0, 0, 0, 0, 0,  // The header.
                                9, 0, 0, 0, 0, 7, 7,                                // An allocation.
                                1, 1, 3, 1, 2, 7, 7});
  EXPECT_EQ(safepoints_size(table), table.size());
  EXPECT_EQ(calls_in_safepoints(table), (std::vector<MaglevCall>{{257, 512, 2}}));
  EXPECT_TRUE(calls_in_safepoints(ByteSpan(table).first(table.size() - 1)).empty());
  EXPECT_TRUE(calls_in_safepoints({}).empty());
}

TEST(V8Maglev, ADescriptionRepeatsStepsOfAnEarlierOne) {
  // 1 is a frame, 14 the beginning, 16 a value, and 17 repeats.
  const std::array<uint32_t, 18> counts = {2, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, 3, 1, 1};
  const Bytes bytes = bytes_of({14, 0,  4, 4, 1,  10, 0, 16, 9, 1, 20, 2,  // At 0.
                                14, 12, 4, 4, 17, 2,  1, 30, 6,            // At 12.
                                14, 21, 4, 4, 21,                          // At 21: the short form, for three steps.
                                14, 26, 8, 8, 30});                        // At 26: more steps than there are.
  FrameDescriptions descriptions(bytes, std::as_bytes(std::span(counts)));
  using Frames = std::vector<DescribedFrame>;
  EXPECT_EQ(descriptions.frames_at(0), (Frames{{0, 5}, {1, 10}}));
  EXPECT_EQ(descriptions.frames_at(12), (Frames{{0, 5}, {3, 15}}));
  EXPECT_EQ(descriptions.frames_at(21), descriptions.frames_at(0));
  for (const uint64_t wrong : {4, 26, 100}) EXPECT_EQ(descriptions.frames_at(wrong), Frames());
}

TEST(V8Scripts, ALineIncludesItsEnd) {
  const ScriptLines lines{.first = 11, .ends = {4, 9}};
  EXPECT_EQ(lines.line_of(4), 11);
  EXPECT_EQ(lines.line_of(5), 12);
  EXPECT_EQ(lines.line_of(50), 13);
  EXPECT_EQ(lines.line_of(-1), 0);
  EXPECT_EQ(ScriptLines().line_of(5), 0);
}

TEST(V8Scripts, AUrlBecomesAPathAndNeverShowsSource) {
  EXPECT_EQ(file_of_script("file:///srv/a%20b%2"), "/srv/a b%2");
  EXPECT_EQ(file_of_script("file:///srv/%zz%41"), "/srv/%zzA");
  EXPECT_EQ(file_of_script("node:fs"), "node:fs");
  EXPECT_EQ(file_of_script("data:text/javascript,password='x'"), "data:");
}

FrameState state_at(const Bytes& code, uint64_t address) {
  const auto bytes_from = [&](uint64_t at) { return ByteSpan(code).subspan(std::min<uint64_t>(at, code.size())); };
  return find_frame_state({.bytes_from = bytes_from}, address);
}

constexpr Operand on_stack(int32_t offset) { return {rsp, true, offset}; }

TEST(V8FrameState, FollowsAFrameFromItsBuildingToTheReturn) {
  // push %rbp; mov %rsp,%rbp; push %rsi; mov %rbp,%rsp; pop %rbp; ret
  const Bytes code = bytes_of({0x55, 0x48, 0x89, 0xe5, 0x56, 0x48, 0x89, 0xec, 0x5d, 0xc3});
  EXPECT_EQ(state_at(code, 0).return_address, on_stack(0));
  EXPECT_EQ(state_at(code, 0).callers_fp, Operand{rbp});
  EXPECT_EQ(state_at(code, 1).return_address, on_stack(8));
  EXPECT_EQ(state_at(code, 1).callers_fp, on_stack(0));
  for (const uint64_t inside : {4, 5, 8}) EXPECT_EQ(state_at(code, inside).kind, FrameState::Kind::framed);
  EXPECT_EQ(state_at(code, 9).return_address, on_stack(0));
}

TEST(V8FrameState, FindsAReturnAddressThatATailCallMoves) {
  // pop %rcx; push %rax; push %rcx; jmp *%rbx
  EXPECT_EQ(state_at(bytes_of({0x59, 0x50, 0x51, 0xff, 0xe3}), 1).return_address, Operand{2});
  // push %rdx; push 8(%rsp); mov %rdi,16(%rsp); jmp *%rbx
  const Bytes code = bytes_of({0x52, 0xff, 0x74, 0x24, 0x08, 0x48, 0x89, 0x7c, 0x24, 0x10, 0xff, 0xe3});
  EXPECT_EQ(state_at(code, 0).return_address, on_stack(0));
  EXPECT_EQ(state_at(code, 1).return_address, on_stack(8));
  EXPECT_EQ(state_at(code, 5).return_address, on_stack(0));
}

TEST(V8FrameState, TakesAnotherWayIfOneLosesTheReturnAddress) {
  // je 1f; push (%rax); push %rbp; mov %rsp,%rbp; 1: ret
  EXPECT_EQ(state_at(bytes_of({0x74, 6, 0xff, 0x30, 0x55, 0x48, 0x89, 0xe5, 0xc3}), 0).return_address, on_stack(0));
}

TEST(V8FrameState, IsUnknownInAnEndlessLoopAndAtATrap) {
  EXPECT_EQ(state_at(bytes_of({0xeb, 0xfe}), 0).kind, FrameState::Kind::unknown);
  EXPECT_EQ(state_at(bytes_of({0xcc}), 0).kind, FrameState::Kind::unknown);
}

}  // namespace
}  // namespace sonde::runtimes::v8
