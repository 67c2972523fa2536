#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/sandbox.h"
#include "support/trace_builder.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;

class Coresight : public ::testing::Test, protected Sandbox {
 protected:
  Coresight() {
    write("loop.s", R"(.globl _start
      .type _start, %function; _start: mov x0, 2; again: bl work; cbnz x0, again; b _start; .size _start, 16
      .type work, %function; work: sub x0, x0, 1; ret; .size work, 8)");
    must(
        "clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -static -Wl,--build-id,-Ttext=0x410000 loop.s -o "
        "loop");
    put(0, 8).put(0x8000'0000, 4).put(0x0101, 3).put(0x04, 1);  // Synchronization, the trace's settings, trace on.
    address(0x85, 0x410000).put(0x0790, 5);                     // With the context: thread 7, in 64-bit user code.
    constexpr uint8_t taken = 0xf7, not_taken = 0xf6;
    for (const uint8_t loops : {taken, not_taken}) put(taken, 1).put(taken, 1).address(0x9d, 0x410008).put(loops, 1);
    put(taken, 1);
  }

  Coresight& put(uint64_t bytes, size_t count) {
    ByteWriter(packets).append(std::as_bytes(std::span(&bytes, 1)).first(count));
    return *this;
  }
  Coresight& address(uint8_t header, uint64_t value) {
    return put(header, 1).put((value & ~uint64_t{0xffff}) | (value >> 9 & 0x7f) << 8 | (value >> 2 & 0x7f), 8);
  }

  // As a shared sink stores it: a frame names its source, and moves the lowest bit of each second byte to its end.
  Bytes in_frames() const {
    Bytes frames;
    for (size_t next = 0; next < packets.size();) {
      std::array<uint8_t, 16> frame{0x10 << 1 | 1};
      for (size_t i = 1; i < 15 && next <= packets.size(); ++i, ++next) {
        const uint8_t byte = next < packets.size() ? static_cast<uint8_t>(packets[next]) : 0;
        frame[i] = next == packets.size() && i % 2 == 0 ? 1 : i % 2 ? byte : byte & 0xfe;
        if (i % 2 == 0) frame[15] |= (byte & 1) << i / 2;
      }
      ByteWriter(frames).write<decltype(frame)>(frame);
    }
    return frames;
  }

  void save(const std::string& name, ByteSpan bytes, uint64_t flags) const {
    TraceBuilder built = TraceBuilder::coresight();
    built.piece(0, bytes).exec(1, 7, "loop").map(2, 7, 0x410000, 0x1000, path("loop"), 0x10000);
    built.stretch(5000, 7, 0, bytes.size(), flags).write(path(name));
  }

  Bytes packets;
};

TEST_F(Coresight, GivesEveryBranchWithOrWithoutFrames) {
  save("raw.data", packets, 0x100);
  save("frames.data", in_frames(), 0);
  for (const char* name : {"raw.data", "frames.data"}) {
    EXPECT_EQ(must(fmt::format("sonde script -i {} --itrace=b -F ip,addr | sed 's/4100//g' | xargs", name)),
              "0 => 00 04 => 10 14 => 08 08 => 04 04 => 10 14 => 08 0c => 0\n")
        << name;
  }
  EXPECT_EQ(must("sonde script -i raw.data --itrace=i1i -F sym,ip | grep -c work"), "4\n");
  EXPECT_THAT(must("sonde script -i raw.data --call-trace"), ::testing::ContainsRegex("loop +7 [^\n]* work"));
  EXPECT_THAT(run("rm loop; sonde script -i raw.data").err, HasSubstr("loop is not at hand"));
}

}  // namespace
}  // namespace sonde::testing
