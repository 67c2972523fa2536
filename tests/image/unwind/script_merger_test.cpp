#include "image/unwind/script_merger.h"

#include <gtest/gtest.h>

namespace sonde::image {
namespace {

// Stacks are spelled from the innermost frame out. E is the evaluator, and other capitals are native too. In a script
// a comma ends a group, and @N says that the group's evaluator is native frame N.
std::string merged(std::string_view native, std::string_view frames, bool is_whole = true, bool is_cut = false) {
  constexpr uint64_t frame_size = 64;
  std::vector<StackFrame> stack;
  for (const char name : native)
    stack.push_back({RuntimeAddress{static_cast<uint64_t>(name)}, false, (stack.size() + 1) * frame_size});
  ScriptStack script{.is_cut = is_cut, .evaluator = {{{'E', 1}}}};
  for (const char letter : frames) {
    if (letter == ',') script.frames.back().ends_group = true;
    if (std::isdigit(letter) != 0) script.frames.back().stack_anchor = (letter - '0' + 1) * frame_size + 8;
    if (std::islower(letter) != 0) script.frames.push_back({RuntimeAddress{static_cast<uint64_t>(letter)}});
  }
  ScriptMerger merger;
  std::string text;
  for (const StackFrame& frame : merger.merge(stack, is_whole, script)) text += static_cast<char>(frame.address);
  return text;
}

TEST(ScriptMerger, PutsEachGroupInsideItsEvaluator) {
  EXPECT_EQ(merged("ZECEM", "cb,a,"), "ZcbECaEM");
  EXPECT_EQ(merged("EM", "ba,"), "baEM");
}

TEST(ScriptMerger, PassesOverAnEvaluatorThatHasNoFrameYet) { EXPECT_EQ(merged("ECEM", "a,"), "ECaEM"); }

TEST(ScriptMerger, BelievesAnAnchorOverTheCount) { EXPECT_EQ(merged("ECEM", "a@0,"), "aECEM"); }

TEST(ScriptMerger, KeepsTheOuterGroupsOfATruncatedStack) { EXPECT_EQ(merged("ZEC", "c,b,a,", false), "ZcECba"); }

TEST(ScriptMerger, LosesNoFrameIfAnEvaluatorIsNotFound) {
  EXPECT_EQ(merged("XCEM", "b,a,"), "XCbaEM");
  EXPECT_EQ(merged("XM", "a,"), "XaM");
}

TEST(ScriptMerger, EndsWhereTheScriptIsCut) { EXPECT_EQ(merged("ECECEM", "c,b", true, true), "cECb"); }

}  // namespace
}  // namespace sonde::image
