// The parts of the HotSpot reader that need no JVM.
#include <gmock/gmock.h>

#include "runtimes/hotspot/code_runner.h"
#include "runtimes/hotspot/java_names.h"
#include "runtimes/hotspot/line_numbers.h"
#include "runtimes/hotspot/packed_numbers.h"

namespace sonde::runtimes::hotspot {
namespace {

using namespace std::string_view_literals;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::Optional;

ByteSpan raw_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

TEST(JavaNames, AMethodIsWrittenAsInSource) {
  EXPECT_EQ(method_title("java/util/HashMap$Node", "<init>", "(ILjava/lang/Object;[[J[Ljava/util/Map$Entry;Z)V"),
            "java.util.HashMap$Node.<init>(int, Object, long[][], Map$Entry[], boolean)");
  EXPECT_EQ(method_title("Main", "run", "()Ljava/lang/String;"), "Main.run()");
}

TEST(JavaNames, AHiddenClassHasTheSameNameInEveryRun) {
  EXPECT_EQ(method_title("a/B$$Lambda$17+0x00007f1c4c000a08", "run", "()V"), "a.B$$Lambda.run()");
  EXPECT_EQ(method_title("a/B$$Lambda+0x00007f1c4c000a08", "run", "()V"), "a.B$$Lambda.run()");
  EXPECT_EQ(method_title("a/LambdaForm$MH+0x0000000801001000", "invoke", "()V"), "a.LambdaForm$MH.invoke()");
}

TEST(JavaNames, ADamagedDescriptorStillGivesAName) {
  EXPECT_EQ(method_title("A", "f", ""), "A.f()");
  EXPECT_EQ(method_title("A", "f", "([["), "A.f(?[])");
  EXPECT_EQ(method_title("A", "f", "(QLa/B"), "A.f(?, B)");
}

TEST(JavaNames, ASourceFileLiesInTheFolderOfItsPackage) {
  EXPECT_EQ(source_path("java/util/HashMap$Node", "HashMap.java"), "java/util/HashMap.java");
  EXPECT_EQ(source_path("Main", "Main.kt"), "Main.kt");
  EXPECT_EQ(source_path("a/Generated", ""), "");
}

TEST(PackedNumbers, EachByteIsOneMoreFromJdk20) {
  const auto read = [](std::string_view text, int version) {
    ByteReader reader(raw_bytes(text));
    const uint32_t number = read_packed(reader, version);
    return reader.ok() && reader.remaining() == 0 ? std::optional(number) : std::nullopt;
  };
  EXPECT_EQ(read("\xbf", 17), 191);
  EXPECT_EQ(read("\xbf", 20), 190);
  EXPECT_EQ(read("\xc1\x02", 17), 193 + 2 * 64);
  EXPECT_EQ(read("\xc1\x02", 20), 192 + 1 * 64);
  EXPECT_EQ(read("\xff\xfc\xfc\xfc\xfc", 17), UINT32_MAX);
  EXPECT_EQ(read("\xc1", 17), std::nullopt);
}

TEST(LineNumbers, StepsAreShortOrLongAndMayGoBack) {
  // Bytecode +0 and line +100, then +4 and +1, then +40 and -3, then -30 and +0.
  const ByteSpan table = raw_bytes("\xff\x00\xc8\x00\x21\xff\x50\x05\xff\x3b\x00\x00"sv);
  EXPECT_THAT(parse_line_numbers(table, 17, 50),
              ElementsAre(FieldsAre(0, 100), FieldsAre(4, 101), FieldsAre(14, 98), FieldsAre(44, 98)));
  EXPECT_THAT(parse_line_numbers(table, 17, 44), IsEmpty());
  EXPECT_THAT(parse_line_numbers(table.first(table.size() - 1), 17, 50), IsEmpty());
}

class JavaCode : public ::testing::Test, public ProcessMemory {
 protected:
  static constexpr uint64_t start = 0x10000, sp = 0x7000, fp = 0x1234;

  size_t read_some(uint64_t address, std::span<std::byte> into) const override {
    if (address - start >= code_.size()) return 0;
    const ByteSpan found = raw_bytes(code_.substr(address - start, into.size()));
    std::ranges::copy(found, into.begin());
    return found.size();
  }

  // The words of the stack are 100, 101 and so on.
  std::optional<image::FramePointers> caller_at_return(std::string_view code) {
    code_ = code;
    const std::array<uint64_t, 4> words = {100, 101, 102, 103};
    const image::StackCopy stack{RuntimeAddress{sp}, std::as_bytes(std::span(words))};
    const image::RegisterFile registers;
    NearbyReader reader(*this);
    const auto end =
        run_code(reader, {{start, sp, fp}, false, registers, stack}, {start, start + code.size(), 100, nullptr});
    return end && end->kind == RunEnd::Kind::returns ? end->machine.caller_on_top() : std::nullopt;
  }

 private:
  std::string_view code_;
};

TEST_F(JavaCode, AnEpilogueGivesTheSavedFramePointer) {
  // add rsp, 16; pop rbp; ret
  EXPECT_THAT(caller_at_return("\x48\x83\xc4\x10\x5d\xc3"), Optional(FieldsAre(103, sp + 32, 102)));
}

TEST_F(JavaCode, WhatAPrologueWillPushIsNotTakenFromTheStack) {
  // push rbp; sub rsp, 16; add rsp, 16; pop rbp; ret
  EXPECT_THAT(caller_at_return("\x55\x48\x83\xec\x10\x48\x83\xc4\x10\x5d\xc3"), Optional(FieldsAre(100, sp + 8, fp)));
}

TEST_F(JavaCode, AnotherWayIsTriedAfterATrapOrALoop) {
  // je +2; then ud2, or a jump to itself; pop rbp; ret
  for (const std::string_view code : {"\x74\x02\x0f\x0b\x5d\xc3", "\x74\x02\xeb\xfe\x5d\xc3"})
    EXPECT_THAT(caller_at_return(code), Optional(FieldsAre(101, sp + 16, 100)));
}

TEST_F(JavaCode, NoCallerIsMadeUp) {
  EXPECT_FALSE(caller_at_return("\xeb\xfe"));              // A jump to itself.
  EXPECT_FALSE(caller_at_return("\x48\x8b\xe0\xc3"));      // mov rsp, rax; ret
  EXPECT_FALSE(caller_at_return("\x48\x83\xc4\x40\xc3"));  // The return address is beyond the copy.
}

}  // namespace
}  // namespace sonde::runtimes::hotspot
