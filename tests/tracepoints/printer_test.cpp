#include "tracepoints/printer.h"

#include <thread>

#include <gmock/gmock.h>

#include "base/byte_writer.h"

namespace sonde::tracepoints {
namespace {

constexpr std::string_view parcel_fields = R"(name: parcel
ID: 7
format:
	field:unsigned short common_type;	offset:0;	size:2;	signed:0;
	field:int common_pid;	offset:4;	size:4;	signed:1;

	field:int weight;	offset:8;	size:4;	signed:1;
	field:__data_loc char[] label;	offset:12;	size:4;	signed:1;
	field:void * sender;	offset:16;	size:8;	signed:0;

print fmt: )";

Bytes parcel(int weight, std::string_view label = "fragile") {
  Bytes raw;
  ByteWriter out(raw);
  out.write<uint64_t>(7);
  out.write<int32_t>(weight);
  out.write<uint32_t>((label.size() + 1) << 16 | 24);
  out.write<uint64_t>(0x1010);
  out.write_padded_string(label, 4);
  return raw;
}

class TracePrinter : public ::testing::Test {
 protected:
  Formats formats_with(std::string_view print_format) {
    const perfdata::TracingData data{.formats = {{"post", std::string(parcel_fields).append(print_format) + "\n"}},
                                     .printk_formats = "0x1010 : \"head office\"\n"};
    return {perfdata::encode_tracing_data(data), notes};
  }
  std::string print(std::string_view print_format, ByteSpan raw) {
    const Formats formats = formats_with(print_format);
    Printer printer(formats.machine(), [](uint64_t) { return KernelFunction{"send", 0x1000}; });
    return std::string(printer.text(*formats.find(7), raw));
  }

  Output err;
  Notes notes{err};
};

TEST_F(TracePrinter, FollowsThePrintFormat) {
  EXPECT_EQ(print(R"("%s: %dg from %pS, %s", __get_str(label), REC->weight, REC->sender, REC->sender)", parcel(-5)),
            "fragile: -5g from send+0x10, head office");
  EXPECT_EQ(err.text(), "");
}

TEST_F(TracePrinter, GivesEachFieldAsPrintedOrElsePlain) {
  const Formats formats = formats_with(R"("weight=%#x label=%s", REC->weight, __get_str(label))");
  EXPECT_THAT(Printer(formats.machine()).field_texts(*formats.find(7), parcel(32, "this way up")),
              ::testing::ElementsAre("0x20", "this way up", "0x1010"));
}

TEST_F(TracePrinter, ShowsPlainFieldsWhereTheFormatWouldDivideByZeroOrReadTooFar) {
  EXPECT_EQ(print(R"("%d", 100 / REC->weight)", parcel(4)), "25");
  EXPECT_EQ(print(R"("%d", 100 / REC->weight)", parcel(0)), "weight=0 label=fragile sender=0x1010");
  for (const char* format : {R"("%s", __print_hex(REC->sender, REC->weight))", R"("%*d", REC->weight, 1)",
                             R"("%d", REC->sender[REC->weight])", R"("%2000000000d", 1)"}) {
    EXPECT_EQ(print(format, parcel(1 << 30)), "weight=1073741824 label=fragile sender=0x1010") << format;
  }
}

TEST_F(TracePrinter, MarksTheFieldsThatACutSampleLacks) {
  const Bytes raw = parcel(-1);
  EXPECT_EQ(print(R"("%s", __get_str(label))", ByteSpan(raw).first(20)), "weight=-1 label=? sender=?");
}

TEST_F(TracePrinter, FollowsTheFormatsOfNewerKernels) {
  EXPECT_EQ(print(R"("[%c%c] %d", REC->weight ? 'F' : ' ', !REC->weight ? 'S' : '-', REC->weight)", parcel(7)),
            "[F-] 7");
  EXPECT_EQ(print(R"("%s", __print_array(__get_dynamic_array(label), __get_dynamic_array_len(label) / sizeof(u8), )"
                  R"(sizeof(u8)))",
                  parcel(1, "ab")),
            "{0x61,0x62,0x0}");
}

TEST_F(TracePrinter, KeepsTheTabsAndLineEndsOfAFormatButNotThoseOfASample) {
  const Formats formats = formats_with("\"%s\t%d\\n\", __get_str(label), REC->weight");
  Printer printer(formats.machine());
  EXPECT_EQ(printer.laid_out_text(*formats.find(7), parcel(1, "a")), "a\t1\n");
  EXPECT_EQ(printer.laid_out_text(*formats.find(7), parcel(1, "a\nb")), "a\\x0ab\\x091");
}

TEST_F(TracePrinter, KeepsASamplesTextOnOneLine) {
  EXPECT_EQ(print(R"("%s", __get_str(label))", parcel(1, "a\nb\x1b")), "a\\x0ab\\x1b");
}

TEST_F(TracePrinter, SurvivesAFormatThatCrashesTheParser) {
  EXPECT_EQ(print(R"("%s", __print_symbolic(REC->weight, { 1 / 0, "one" }))", parcel(1)),
            "weight=1 label=fragile sender=0x1010");
}

TEST_F(TracePrinter, WorksOnSeveralThreadsAtOnce) {
  const Formats formats = formats_with(R"("%d", REC->weight)");
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int weight = 0; weight < 50; ++weight) {
        EXPECT_EQ(Printer(formats.machine()).text(*formats.find(7), parcel(weight)), std::to_string(weight));
      }
    });
  }
}

}  // namespace
}  // namespace sonde::tracepoints
