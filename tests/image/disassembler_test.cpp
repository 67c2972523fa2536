#include "image/disassembler.h"

#include <elf.h>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/lines.h"
#include "base/text.h"
#include "support/sandbox.h"

namespace sonde::image {
namespace {

Instruction decode_hex(uint16_t machine, std::string_view hex, Syntax syntax = Syntax::att) {
  Bytes bytes;
  for (const std::string_view word : split_list(hex, ' ')) bytes.push_back(static_cast<std::byte>(*parse_hex(word)));
  return Disassembler::make(machine, syntax).value()->decode(bytes, 0x1000);
}

std::string spelled(const Instruction& instruction) { return instruction.mnemonic + " " + instruction.operands; }

TEST(Disassembly, SpellsX86InBothSyntaxes) {
  EXPECT_EQ(spelled(decode_hex(EM_X86_64, "48 83 ea 01")), "sub $0x1,%rdx");
  EXPECT_EQ(spelled(decode_hex(EM_X86_64, "48 83 ea 01", Syntax::intel)), "sub rdx,0x1");
  EXPECT_EQ(spelled(decode_hex(EM_X86_64, "62 f1 74 49 58 c2")), "vaddps %zmm2,%zmm1,%zmm0{%k1}");
  EXPECT_EQ(decode_hex(EM_X86_64, "f0 48 0f b1 17").mnemonic, "lock cmpxchg");
}

TEST(Disassembly, FindsWhereCodeGoes) {
  const Instruction loop = decode_hex(EM_X86_64, "75 e8");
  EXPECT_EQ(loop.flow, Flow::conditional_jump);
  EXPECT_EQ(loop.target, 0xfeaU);
  EXPECT_EQ(decode_hex(EM_X86_64, "48 8d 3d 10 00 00 00").datum, 0x1017U);

  const Instruction call = decode_hex(EM_AARCH64, "04 00 00 94");
  EXPECT_EQ(call.mnemonic, "bl");
  EXPECT_EQ(call.flow, Flow::call);
  EXPECT_EQ(call.target, 0x1010U);
  EXPECT_EQ(decode_hex(EM_AARCH64, "c0 03 5f d6").flow, Flow::back);
}

TEST(Disassembly, ReadsAddressesInEverySpelling) {
  for (const Syntax syntax : {Syntax::att, Syntax::intel}) {
    EXPECT_EQ(decode_hex(EM_X86_64, "48 8b 05 f0 ff ff ff", syntax).datum, 0xff7U);
    EXPECT_EQ(decode_hex(EM_X86_64, "ff 25 00 00 00 00", syntax).datum, 0x1006U);
    EXPECT_EQ(decode_hex(EM_X86_64, "64 48 8b 05 10 00 00 00", syntax).datum, std::nullopt);  // %fs:0x10(%rip)
    EXPECT_EQ(decode_hex(EM_X86_64, "ff 14 25 00 20 00 00", syntax).target, std::nullopt);    // call *0x2000
    EXPECT_EQ(decode_hex(EM_386, "e9 00 e0 ff ff", syntax).target, 0xfffff005U);
  }
  const Instruction test = decode_hex(EM_AARCH64, "c0 ff 1f 36");
  EXPECT_EQ(spelled(test), "tbz w0, #0x3, ");
  EXPECT_EQ(test.target, 0xff8U);
  EXPECT_EQ(decode_hex(EM_AARCH64, "80 00 00 58").datum, 0x1010U);
  EXPECT_EQ(spelled(decode_hex(EM_AARCH64, "00 00 00 b0")), "adrp x0, 0x2000");
  EXPECT_EQ(decode_hex(EM_AARCH64, "00 00 20 d4").flow, Flow::next);  // brk
}

TEST(Disassembly, StepsOverNonsenseAndRefusesOtherCpus) {
  EXPECT_EQ(decode_hex(EM_X86_64, "06 90").mnemonic, "(bad)");
  EXPECT_EQ(decode_hex(EM_X86_64, "e8 00").size, 1U);
  EXPECT_EQ(decode_hex(EM_AARCH64, "00 00").size, 2U);
  EXPECT_THAT(Disassembler::make(EM_S390).error().remedy, ::testing::HasSubstr("srcline"));
}

class WholeLibrary : public ::testing::TestWithParam<const char*> {};

TEST_P(WholeLibrary, HasTheInstructionBoundariesOfObjdump) {
  const testing::Sandbox sandbox;
  const std::string listing = sandbox.must(fmt::format(
      R"(objdump -dz -j .text --insn-width=16 $(c++ -print-file-name={}) | grep -P '^ *[0-9a-f]+:\t' | cut -f2)",
      GetParam()));
  Bytes code;
  std::vector<uint32_t> sizes;
  for (std::string_view rest = listing; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    const size_t start = code.size();
    // arm64 has whole words, the highest byte first.
    for (std::string_view word = take_word(line); !word.empty(); word = take_word(line)) {
      for (size_t end = word.size(); end >= 2; end -= 2)
        code.push_back(static_cast<std::byte>(*parse_hex(word.substr(end - 2, 2))));
    }
    sizes.push_back(code.size() - start);
  }
  ASSERT_GT(sizes.size(), 100'000U);

  const auto disassembler =
      Disassembler::make(sandbox.must("uname -m") == "aarch64\n" ? EM_AARCH64 : EM_X86_64).value();
  std::vector<std::string> differences;
  size_t offset = 0;
  for (const uint32_t size : sizes) {
    const ByteSpan rest = ByteSpan(code).subspan(offset);
    if (disassembler->decode(rest, offset).size != size)
      differences.push_back(fmt::format("{:02x}", fmt::join(rest.first(size), " ")));
    offset += size;
  }
  EXPECT_THAT(differences, ::testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(System, WholeLibrary, ::testing::Values("libc.so.6", "libstdc++.so.6"));

}  // namespace
}  // namespace sonde::image
