#include <ctime>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/byte_writer.h"
#include "base/lines.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::features {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int32_t jit_pid = 5'000'000;  // Above any real one.

class JitDumpText {
 public:
  JitDumpText() { numbers<uint32_t>({0x4a695444, 1, 40, 62, 0, jit_pid, 0, 0, 0, 0}); }

  JitDumpText& load(uint64_t time, uint64_t address, uint64_t size, std::string_view name) {
    begin(0, time, 40 + name.size() + 1 + size);
    numbers<uint64_t>({0, address, address, size, next_index_++});
    writer_.write_padded_string(name, 1);
    writer_.append_zeros(size);
    return *this;
  }
  JitDumpText& move(uint64_t time, uint64_t index, uint64_t to) {
    begin(1, time, 48);
    numbers<uint64_t>({0, to, 0, to, 0, index});
    return *this;
  }
  // Lines 1, 2 and so on of a.js, for the code that is loaded next.
  JitDumpText& lines(uint64_t address, const std::vector<uint64_t>& offsets) {
    begin(2, 1, 16 + offsets.size() * 21);
    numbers<uint64_t>({address, offsets.size()});
    for (uint32_t line = 0; const uint64_t offset : offsets) {
      numbers<uint64_t>({address + offset});
      numbers<uint32_t>({++line, 0});
      writer_.write_padded_string("a.js", 1);
    }
    return *this;
  }
  ByteSpan bytes() const { return bytes_; }

 private:
  template <typename T>
  void numbers(std::initializer_list<T> values) {
    for (const T value : values) writer_.write<T>(value);
  }
  void begin(uint32_t kind, uint64_t time, size_t body_size) {
    numbers<uint32_t>({kind, static_cast<uint32_t>(16 + body_size)});
    numbers<uint64_t>({time});
  }

  Bytes bytes_;
  ByteWriter writer_{bytes_};
  uint64_t next_index_ = 0;
};

class JitNamesTest : public ::testing::Test {
 protected:
  JitNamesTest() { recording.exec(1, jit_pid, "vm").map(2, jit_pid, 0x10000, 0x10000, "//anon"); }

  void write_map(std::string_view text) const { sandbox.write(fmt::format("tmp/perf-{}.map", jit_pid), text); }
  void write_dump(ByteSpan bytes) {
    sandbox.write("jit-1.dump", bytes);
    recording.map(10, jit_pid, 0x90000, 0x1000, "/jit-1.dump");
  }
  void use_monotonic_clock() {
    recording.events[0].attr.use_clockid = 1;
    recording.events[0].attr.clockid = CLOCK_MONOTONIC;
  }
  void sample(uint64_t time, uint64_t address, int32_t pid = jit_pid) { recording.sample(time, pid, {address}); }

  testing::Outcome script(std::string_view fields) const {
    recording.write(sandbox.path("perf.data"));
    return sandbox.run(fmt::format("sonde script --symfs . -F {}", fields));
  }
  std::vector<std::string> names() const {
    const std::string out = script("ip,sym").out;
    std::vector<std::string> found;
    for (LineReader lines(out); auto line = lines.next();) {
      take_word(*line);
      found.emplace_back(trim(*line));
    }
    return found;
  }

  testing::Sandbox sandbox;
  testing::RecordingBuilder recording;
};

TEST_F(JitNamesTest, ReadsAMapHoweverItWasSaved) {
  write_map(
      "\xEF\xBB\xBF"
      "10000 100 JS:*spin a.js:1\r\n\r\n0x0000000000010A00 0x20\tint Main.run(int)\r\n");
  for (const uint64_t address : {0x10010, 0x10a10, 0x10100}) sample(20, address);
  EXPECT_THAT(names(), ElementsAre("JS:*spin a.js:1", "int Main.run(int)", "[unknown]"));
}

TEST_F(JitNamesTest, RootRefusesTheMapOfAStranger) {
  if (sandbox.run("unshare -m mount -t tmpfs none /tmp").status != 0) GTEST_SKIP() << "this needs root, and mounts";
  sample(20, 0x10000);
  recording.write(sandbox.path("perf.data"));
  const auto read_as_root = [&](std::string_view options) {
    return sandbox.run(fmt::format(R"(unshare -m bash -c 'mount -t tmpfs none /tmp
      echo 10000 100 planted >/tmp/perf-{0}.map; chown 12345 /tmp/perf-{0}.map
      sonde script -i - -F ip,sym {1}' <perf.data)",
                                   jit_pid, options));
  };
  const testing::Outcome refused = read_as_root("");
  EXPECT_THAT(refused.out, HasSubstr("[unknown]"));
  EXPECT_THAT(refused.err, HasSubstr("belongs to user 12345"));
  EXPECT_THAT(read_as_root("-f").out, HasSubstr("planted"));
}

TEST_F(JitNamesTest, ALaterLineOfAMapReplacesAnEarlierOne) {
  write_map("10000 100 old\n10040 10 new\n");
  for (const uint64_t address : {0x10000, 0x10040, 0x10050}) sample(20, address);
  EXPECT_THAT(names(), ElementsAre("old", "new", "old"));
}

TEST_F(JitNamesTest, SaysWhichLinesOfAMapAreBad) {
  write_map("10000 100 good\nrubbish\n");
  sample(20, 0x10000);
  const auto outcome = script("ip,sym");
  EXPECT_THAT(outcome.out, HasSubstr("good"));
  EXPECT_THAT(outcome.err, HasSubstr("from line 2"));
}

TEST_F(JitNamesTest, NamesCodeInAnyKindOfMemory) {
  write_map("20000 10 in_memfd\n30000 10 in_deleted_file\n40000 10 never_mapped\n");
  recording.map(3, jit_pid, 0x20000, 0x1000, "/memfd:doublemapper (deleted)", 0x5000);
  recording.map(4, jit_pid, 0x30000, 0x1000, "/dev/shm/code (deleted)");
  for (const uint64_t address : {0x20000, 0x30000, 0x40000}) sample(20, address);
  EXPECT_THAT(names(), ElementsAre("in_memfd", "in_deleted_file", "never_mapped"));
  EXPECT_EQ(script("ip,sym").err, "");
}

TEST_F(JitNamesTest, AForkedChildRunsItsParentsCode) {
  write_map("10000 100 inherited\n");
  recording.fork(5, jit_pid, jit_pid + 1);
  sample(20, 0x10000, jit_pid + 1);
  EXPECT_THAT(names(), ElementsAre("inherited"));
}

TEST_F(JitNamesTest, FollowsADumpsCodeThroughTime) {
  use_monotonic_clock();
  write_dump(
      JitDumpText().load(100, 0x10000, 64, "first").move(200, 0, 0x11000).load(300, 0x10000, 32, "second").bytes());
  sample(150, 0x10008);
  sample(250, 0x11008);
  sample(299, 0x10008);
  sample(300, 0x10008);
  recording.map(400, jit_pid, 0x10000, 0x10000, "//anon");
  sample(450, 0x10008);
  EXPECT_THAT(names(), ElementsAre("first", "first", "first", "second", "second"));
}

TEST_F(JitNamesTest, LinesUpADumpThatUsesAnotherClock) {
  write_dump(JitDumpText().load(9010, 0x10000, 64, "first").load(9300, 0x10000, 64, "second").bytes());
  sample(250, 0x10008);
  sample(350, 0x10008);
  EXPECT_THAT(names(), ElementsAre("first", "second"));
}

TEST_F(JitNamesTest, ReadsADumpUpToWhereItWasCut) {
  JitDumpText dump;
  dump.load(11, 0x10000, 64, "whole").load(12, 0x11000, 64, "cut");
  write_dump(dump.bytes().first(dump.bytes().size() - 5));
  sample(20, 0x10000);
  sample(21, 0x11000);
  EXPECT_THAT(names(), ElementsAre("whole", "[unknown]"));
}

TEST_F(JitNamesTest, AFunctionThatACutRecordReplacedGetsNoLaterSample) {
  use_monotonic_clock();
  JitDumpText dump;
  const size_t whole = dump.load(11, 0x10000, 64, "replaced").load(12, 0x11000, 64, "apart").bytes().size();
  dump.load(30, 0x10000, 64, "cut");
  for (const uint64_t time : {20, 40}) {
    sample(time, 0x10030);
    sample(time, 0x11000);
  }
  for (const size_t left : {100, 58, 40, 32}) {
    write_dump(dump.bytes().first(whole + left));
    EXPECT_THAT(names(), ElementsAre("replaced", "apart", "[unknown]", "apart")) << left;
  }
  write_dump(dump.bytes().first(whole + 20));  // It has its time, but no address.
  EXPECT_THAT(names(), ElementsAre("replaced", "apart", "[unknown]", "[unknown]"));
  write_dump(dump.bytes().first(whole + 6));
  EXPECT_THAT(names(), ::testing::Each("[unknown]"));
  EXPECT_THAT(script("ip,sym").err, HasSubstr("ends inside a record"));
}

TEST_F(JitNamesTest, ALineThatIsCutStillReplacesAnEarlierOne) {
  sample(20, 0x10010);
  sample(20, 0x11000);
  write_map("10000 100 replaced\n11000 100 apart\n10000 1");
  EXPECT_THAT(names(), ElementsAre("[unknown]", "apart"));
  const std::string lines = "10000 100 spin\n11000 100 spin";
  write_map(std::string(4096 - lines.size(), '\n') + lines);
  EXPECT_THAT(names(), ElementsAre("spin", "spin..."));
}

TEST_F(JitNamesTest, TellsApartManyFunctionsAtOneAddress) {
  use_monotonic_clock();
  JitDumpText dump;
  std::vector<std::string> expected;
  for (uint64_t number = 0; number < 1500; ++number) {
    dump.load(100 + 2 * number, 0x10000, number % 7 == 0 ? 64 : 16, std::to_string(number));
    sample(101 + 2 * number, 0x10020);
    expected.push_back(std::to_string(number - number % 7));
  }
  write_dump(dump.bytes());
  EXPECT_EQ(names(), expected);
}

TEST_F(JitNamesTest, AMapIsThatOfTheLastProcessToHaveItsId) {
  if (sandbox.run("unshare -Urm mount -t tmpfs none /tmp").status != 0)
    GTEST_SKIP() << "namespaces cannot be made here";
  sample(20, 0x10000);
  recording.fork(30, 1, jit_pid).map(31, jit_pid, 0x10000, 0x10000, "//anon");
  sample(40, 0x10000);
  recording.write(sandbox.path("perf.data"));
  EXPECT_EQ(sandbox.must(fmt::format(R"(unshare -Urm bash -c 'mount -t tmpfs none /tmp
      echo 10000 100 second >/tmp/perf-{}.map; sonde script -i - -F ip,sym' <perf.data | xargs)",
                                     jit_pid)),
            "10000 [unknown] 10000 second\n");
}

TEST_F(JitNamesTest, SaysWhenADumpIsNotOne) {
  write_dump(as_bytes("text"));
  sample(20, 0x10000);
  EXPECT_THAT(script("ip,sym").err, HasSubstr("not a jitdump file"));
}

TEST_F(JitNamesTest, GivesLinesWithOrWithoutTheBiasThatV8Adds) {
  sample(20, 0x10012);
  for (const uint64_t bias : {0, 0x40}) {
    write_dump(JitDumpText().lines(0x10000, {bias + 4, bias + 0x10, bias + 0x20}).load(11, 0x10000, 64, "f").bytes());
    EXPECT_THAT(script("ip,sym,srcline").out, HasSubstr("a.js:2")) << bias;
  }
}

TEST_F(JitNamesTest, DropsLinesThatPointOutsideTheirFunction) {
  sample(20, 0x10012);
  write_dump(JitDumpText().lines(0x10000, {4, 0x9000}).load(11, 0x10000, 64, "named").bytes());
  EXPECT_THAT(script("ip,sym,srcline").out, ::testing::AllOf(HasSubstr("named"), ::testing::Not(HasSubstr("a.js"))));
}

TEST_F(JitNamesTest, NamesTheFunctionsOfRealNodeJs) {
  if (!testing::is_installed("node")) GTEST_SKIP() << "node is not installed";
  sandbox.write("busy.js", R"(function spin(x) {
      for (let i = 0; i < 1e6; i++) x = (x * 31 + i) | 0;
      return x;
    }
    for (let x = 0; process.cpuUsage().user < 7e5; ) x = spin(x);)");
  const std::string commonest =
      sandbox.must(R"(sonde record -q -N -e cpu-clock:u -F 999 -k mono node --perf-prof busy.js
      sonde report --stdio -q -s sym >rows; grep -m1 % rows)");
  EXPECT_THAT(commonest, ::testing::ContainsRegex("spin .*busy.js"));
}

}  // namespace
}  // namespace sonde::features
