#include "image/script/script_image.h"

#include <gtest/gtest.h>

namespace sonde::image {
namespace {

uint32_t line_at(const ScriptImage& image, RuntimeAddress address) {
  return image.source_frames(LinkAddress{address - image.start()}).at(0).line;
}

TEST(ScriptImage, GivesEachLineAddressesThatACallerFindsToo) {
  ScriptImage image("python", 2, {});
  const PlacedFunction first = image.add({"f", "a.py", 10, 12}), second = image.add({"f", "b.py", 10, 12});
  EXPECT_EQ(image.add({"f", "a.py", 10, 12}).start, first.start);
  EXPECT_EQ(second.start, first.start + first.size());
  for (const uint32_t line : {10, 11, 12}) {
    EXPECT_EQ(line_at(image, first.address_of_line(line)), line);
    EXPECT_EQ(line_at(image, first.address_of_line(line) - 1), line);
  }
  for (const uint32_t line : {0, 9, 13}) EXPECT_EQ(first.address_of_line(line), first.address_without_line());
  EXPECT_EQ(line_at(image, first.address_without_line()), 0);
}

TEST(ScriptImage, BoundsWhatAProcessClaims) {
  ScriptImage image("python", 0, {});
  const PlacedFunction huge = image.add({std::string(1 << 20, 'x'), "a.py", 1, UINT32_MAX});
  EXPECT_EQ(huge.line_count, ScriptFunction::max_lines);
  EXPECT_EQ(image.entry_at(huge.address_without_line())->function.name.size(), ScriptFunction::max_text);
  PlacedFunction last;
  for (int i = 0; i < 100; ++i) last = image.add({std::to_string(i), "a.py", 1, UINT32_MAX});
  EXPECT_EQ(image.entry_at(last.address_of_line(1))->function.name, "[too many functions]");
}

TEST(ScriptImage, IgnoresRecordsThatOverlapOrLieOutsideIt) {
  ScriptImage image("python", 1, {});
  const RuntimeAddress start = image.start() + 0x1000;
  image.restore({"kept", "a.py", 1, 4}, start);
  for (const RuntimeAddress other :
       {start, start + 9, start - 3, image.start() - 16, image.start() + script_slot_size - 2})
    image.restore({"other", "a.py", 1, 1}, other);
  ASSERT_EQ(image.symbols().size(), 1);
  EXPECT_EQ(image.symbols()[0].name, "kept");
}

}  // namespace
}  // namespace sonde::image
