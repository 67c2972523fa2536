// A compiler's unwind entries say what tracing its code must find, so any large library is a test of the tracing.
#include <gmock/gmock.h>

#include "base/text.h"
#include "image/unwind/elf_unwind_table.h"
#include "image/unwind/x86_64_instruction.h"
#include "support/sandbox.h"

namespace sonde::image {
namespace {

#ifdef __x86_64__
TEST(TracedFrame, AgreesWithTheUnwindEntriesOfTheCLibrary) {
  constexpr unsigned rsp = 7;
  const testing::Sandbox sandbox;
  const std::string listing = sandbox.must(
      "cp $(gcc -print-file-name=libc.so.6) libc;"
      "objdump -d -j .text --no-show-raw-insn libc | awk -F'[:\t ]+' '/^ +[0-9a-f]+:/ { print $2, $3 }'");
  const auto file = ElfFile::open(sandbox.path("libc")).value();
  const auto table = make_unwind_table(*file);
  const LinkedBytes code{file->section(".text")->address, file->contents(".text")};

  size_t instructions = 0;
  size_t wrong_lengths = 0;
  size_t traced_frames = 0;
  size_t wrong_frames = 0;
  std::optional<LinkAddress> expected;
  for (std::string_view line : split_list(listing, '\n')) {
    const LinkAddress address{parse_hex(take_word(line)).value()};
    wrong_lengths += expected && *expected != address;
    const x86_64::Instruction decoded = x86_64::decode_instruction(code.from(address));
    expected.reset();
    if (decoded.effect != x86_64::Instruction::Effect::unknown) expected = address + decoded.length;

    const bool is_padding = line.find("nop") != std::string_view::npos || trim(line) == "xchg" || trim(line) == "cs" ||
                            trim(line) == "data16";
    if (++instructions % 37 != 0 || is_padding) continue;
    const FrameRule& rule = table->rule_at(address, false);
    const auto traced = x86_64_patterns.trace_frame(code, address);
    if (!traced || rule.kind != FrameRule::Kind::simple || rule.cfa_register != rsp) continue;
    ++traced_frames;
    wrong_frames += traced->return_offset + 8 != static_cast<int64_t>(rule.cfa_offset);
  }
  EXPECT_EQ(wrong_lengths, 0);
  EXPECT_GT(traced_frames, 2000);
  EXPECT_LT(wrong_frames, traced_frames / 200);  // Some of its assembly has wrong entries.
}
#endif

}  // namespace
}  // namespace sonde::image
