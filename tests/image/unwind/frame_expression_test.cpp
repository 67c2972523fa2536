#include "image/unwind/frame_expression.h"

#include <dwarf.h>

#include <gmock/gmock.h>

namespace sonde::image {
namespace {

// rsp is 0x1000 and rip 0x40b. The stack holds 7 and 0x1122334455667788.
std::optional<uint64_t> value_of(std::vector<uint8_t> code) {
  RegisterFile registers;
  registers.set(7, 0x1000);
  registers.set(16, 0x40b);
  const std::array<uint64_t, 2> stack = {7, 0x1122334455667788};
  return evaluate_frame_expression(as_text(std::as_bytes(std::span(code))), registers,
                                   {RuntimeAddress{0x1000}, std::as_bytes(std::span(stack))});
}

TEST(FrameExpression, ComputesTheLinkersRuleForALazyStub) {
  EXPECT_EQ(value_of({DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11, DW_OP_ge, DW_OP_lit3,
                      DW_OP_shl, DW_OP_plus}),
            0x1010);
}

TEST(FrameExpression, ReadsTheStackAndBranches) {
  EXPECT_EQ(value_of({DW_OP_breg7, 0, DW_OP_deref, DW_OP_plus_uconst, 1}), 8);
  EXPECT_EQ(value_of({DW_OP_bregx, 7, 8, DW_OP_deref_size, 2}), 0x7788);
  EXPECT_EQ(value_of({DW_OP_lit5, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_neg}), 5);
  EXPECT_EQ(value_of({DW_OP_lit5, DW_OP_lit0, DW_OP_bra, 1, 0, DW_OP_neg}), -5);
  EXPECT_EQ(value_of({DW_OP_lit1, DW_OP_lit2, DW_OP_lit9, DW_OP_rot, DW_OP_drop, DW_OP_minus}), 8);
  EXPECT_EQ(value_of({DW_OP_const1s, 0xf8, DW_OP_lit2, DW_OP_div}), -4);
}

TEST(FrameExpression, GivesNothingForAnyFault) {
  const std::vector<std::vector<uint8_t>> faulty = {{},
                                                    {DW_OP_plus},
                                                    {DW_OP_breg3, 0},
                                                    {DW_OP_breg7, 9, DW_OP_deref},
                                                    {DW_OP_breg7, 0, DW_OP_deref_size, 9},
                                                    {DW_OP_lit1, DW_OP_lit0, DW_OP_div},
                                                    {DW_OP_lit1, DW_OP_pick, 1},
                                                    {DW_OP_const4u, 1},
                                                    {DW_OP_lit1, DW_OP_skip, 0, 0x80},
                                                    {DW_OP_lit1, DW_OP_skip, 0xfc, 0xff},
                                                    {DW_OP_lit1, DW_OP_lit1, DW_OP_call2, 0, 0}};
  for (const auto& code : faulty) EXPECT_EQ(value_of(code), std::nullopt) << ::testing::PrintToString(code);
}

}  // namespace
}  // namespace sonde::image
