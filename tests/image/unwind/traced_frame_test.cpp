// A compiler's unwind entries say what tracing its code must find, so any large library is a test of the tracing.
#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/text.h"
#include "image/unwind/elf_unwind_table.h"
#include "image/unwind/instruction_effect.h"
#include "support/sandbox.h"

namespace sonde::image {
namespace {

struct TracedLibrary {
  const char* name;
  const char* path;
  const char* objdump;
};

class TracedFrames : public ::testing::TestWithParam<TracedLibrary> {};

TEST_P(TracedFrames, AgreeWithTheUnwindEntriesOfTheCLibrary) {
  const testing::Sandbox sandbox;
  if (sandbox.run(fmt::format("cp {} libc && type {}", GetParam().path, GetParam().objdump)).status != 0)
    GTEST_SKIP() << GetParam().path << " or its binutils are not installed";
  const std::string listing = sandbox.must(
      fmt::format("{} -d -z -j .text --no-show-raw-insn libc | awk -F'[:\t ]+' '/^ +[0-9a-f]+:/ {{ print $2, $3 }}'",
                  GetParam().objdump));
  const auto file = ElfFile::open(sandbox.path("libc")).value();
  const auto table = make_unwind_table(*file);
  const LinkedBytes code{file->section(".text")->address, file->contents(".text")};
  const RegisterRoles roles = register_roles(table->cpu());

  size_t instructions = 0, wrong_lengths = 0, tried = 0, found = 0, certain = 0;
  std::vector<std::string> certain_but_wrong;
  std::optional<LinkAddress> expected;
  for (std::string_view line : split_list(listing, '\n')) {
    const LinkAddress address{parse_hex(take_word(line)).value()};
    wrong_lengths += expected && *expected != address;
    const InstructionEffect effect = decode_effect(table->cpu(), code.from(address));
    expected.reset();
    // objdump shows a wait together with the instruction after it.
    if (effect.flow != InstructionEffect::Flow::stops && code.from(address)[0] != std::byte{0x9b})
      expected = address + effect.length;

    const bool is_padding = line.find("nop") != std::string_view::npos || trim(line) == "xchg" || trim(line) == "cs" ||
                            trim(line) == "data16" || trim(line) == "lea";
    if (++instructions % 151 != 0 || is_padding) continue;
    const FrameRule& rule = table->rule_at(address, false);
    if (rule.kind != FrameRule::Kind::simple || rule.cfa_register != roles.stack_pointer) continue;
    const auto agrees = [&](const FrameRule& proposal) {
      return proposal.cfa_register == rule.cfa_register && proposal.cfa_offset == rule.cfa_offset;
    };
    const FrameRule& traced = table->traced_rule_at(address, false);
    ++tried;
    found += std::ranges::any_of(traced.proposals, agrees);
    if (!traced.is_certain || traced.proposals[0].cfa_register != roles.stack_pointer) continue;
    ++certain;
    if (!agrees(traced.proposals[0])) certain_but_wrong.push_back(fmt::format("{:x}", raw(address)));
  }
  EXPECT_EQ(wrong_lengths, 0);
  EXPECT_GT(certain, 400);
  EXPECT_GT(found, tried * 98 / 100);
  // Some of its assembly has wrong entries.
  EXPECT_LE(certain_but_wrong.size(), certain / 100) << ::testing::PrintToString(certain_but_wrong);
}

// A rival with a larger frame cuts the stack wherever the copy ends before that frame would.
TEST(TracedFrame, DoesNotGrowByTheFunctionBeforeItThatEndsInACall) {
  const testing::Sandbox sandbox;
  sandbox.write("two.s", R"(
    .globl first, second, fail
    .type first, @function; .type second, @function; .type fail, @function
    .hidden fail
    first: sub $0x408, %rsp
           call fail
    .p2align 4
    second: sub $0x18, %rsp
           call *%rdi
           add $0x18, %rsp
           ret
    fail:  hlt
  )");
  if (sandbox.run("x86_64-linux-gnu-gcc -shared -nostdlib two.s -o two.so").status != 0)
    GTEST_SKIP() << "there is no compiler for x86-64";
  const auto file = ElfFile::open(sandbox.path("two.so")).value();
  const auto table = make_unwind_table(*file);
  const auto frame_sizes = [&](uint64_t offset) {
    std::set<uint64_t> sizes;
    for (const FrameRule& proposal : table->rule_at(file->section(".text")->address + offset, true).proposals)
      sizes.insert(proposal.cfa_offset);
    return sizes;
  };
  EXPECT_THAT(frame_sizes(0x16), ::testing::ElementsAre(0x20));
  EXPECT_THAT(frame_sizes(0xc), ::testing::Contains(0x410));
}

INSTANTIATE_TEST_SUITE_P(
    Unwinding, TracedFrames,
    ::testing::Values(TracedLibrary{"x86_64", "/usr/lib/x86_64-linux-gnu/libc.so.6", "x86_64-linux-gnu-objdump"},
                      TracedLibrary{"x86_32", "/usr/lib32/libc.so.6", "x86_64-linux-gnu-objdump"},
                      TracedLibrary{"arm64", "/usr/aarch64-linux-gnu/lib/libc.so.6", "aarch64-linux-gnu-objdump"}),
    [](const auto& library) { return library.param.name; });

}  // namespace
}  // namespace sonde::image
