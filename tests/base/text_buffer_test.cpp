#include "base/text_buffer.h"

#include <fcntl.h>
#include <unistd.h>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/file.h"
#include "base/output.h"

namespace sonde {
namespace {

TEST(TextBuffer, WritesAddressesAsPrintfDoes) {
  for (int shift = 0; shift <= 64; ++shift) {
    for (const uint64_t pattern : {0xfedcba9876543210ULL, 0x8000000000000000ULL, ~0ULL}) {
      const uint64_t address = shift == 64 ? 0 : pattern >> shift;
      TextBuffer text;
      text.add_address(address);
      EXPECT_EQ(text.view(), fmt::format("{:16x}", address));
    }
  }
}

// A reader that splices, as pv does, holds on to the very pages long after they have left our pipe.
TEST(TextBuffer, NeverChangesWhatItHasLentToAPipe) {
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_CLOEXEC), 0);
  const UniqueFd reading(ends[0]), writing(ends[1]);
  constexpr size_t piece = 70'000;
  if (fcntl(writing.get(), F_SETPIPE_SZ, 1 << 20) < 0) GTEST_SKIP() << "a pipe cannot hold a megabyte here";

  std::string expected;
  {
    Output out(writing.get());
    TextBuffer text;
    for (char letter = 'a'; letter < 'm'; ++letter) {
      text.add_filler(0, piece, letter);
      expected.append(piece, letter);
      ASSERT_TRUE(out.lend(text.view()));
      text.leave_behind();
    }
    text.add_filler(0, 40 << 20, '!');
  }

  Bytes received(expected.size());
  ASSERT_EQ(read_fully(reading.get(), received), expected.size());
  EXPECT_TRUE(as_text(received) == expected);
}

}  // namespace
}  // namespace sonde
