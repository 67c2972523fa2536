#include "perfdata/tracing_data.h"

#include <gmock/gmock.h>

namespace sonde::perfdata {
namespace {

TracingData some_tracing_data(std::endian endian) {
  return {.endian = endian,
          .long_size = 4,
          .page_size = 65536,
          .header_page = "page",
          .header_event = "event",
          .formats = {{"ftrace", "print"}, {"irq", "entry"}, {"sched", "switch"}, {"sched", "waking"}},
          .printk_formats = "0x10 : \"text\"\n"};
}

TEST(TracingData, ReadsBackInEitherByteOrder) {
  for (const std::endian endian : {std::endian::little, std::endian::big}) {
    EXPECT_EQ(decode_tracing_data(encode_tracing_data(some_tracing_data(endian))).value(), some_tracing_data(endian));
  }
}

TEST(TracingData, RefusesASectionCutBeforeItsTaskNames) {
  const Bytes whole = encode_tracing_data(some_tracing_data(std::endian::little));
  for (size_t size = 0; size < whole.size() - sizeof(uint64_t); ++size) {
    EXPECT_FALSE(decode_tracing_data(ByteSpan(whole).first(size))) << size;
  }
}

TEST(TracingData, CollectsEachFormatOnceAndManagesWithoutConstantStrings) {
  const std::vector<std::string> names{"sched:b", "irq:a", "sched:b"};
  const auto data = collect_tracing_data(names, [](const std::string& path) -> Result<std::string> {
    if (path == "printk_formats") return fail("denied");
    return path;
  });

  ASSERT_TRUE(data);
  EXPECT_EQ(data->header_page, "events/header_page");
  EXPECT_THAT(data->formats, ::testing::ElementsAre(FormatFile{"irq", "events/irq/a/format"},
                                                    FormatFile{"sched", "events/sched/b/format"}));
}

}  // namespace
}  // namespace sonde::perfdata
