#include "store/index_cache.h"

#include <sys/stat.h>

#include <random>
#include <thread>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "store/kernel_listings.h"
#include "support/machines.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::store {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class IndexCacheTest : public ::testing::Test, protected testing::Sandbox {
 protected:
  IndexCache next_run() const { return {path("indexes"), 1 << 20}; }
  static std::string table_of(uint64_t number) { return std::string(8 * (1 + number % 50), 'a' + number % 26); }
  void keep(const std::string& subject, uint64_t number) const {
    next_run().open(subject)->keep(number, as_bytes(table_of(number)));
  }
  std::string found(const std::string& subject, uint64_t number) const {
    const auto index = next_run().open(subject);
    return std::string(as_text(index->find(number)));
  }
};

TEST_F(IndexCacheTest, GivesWhatTwoWritersKeptAndOnlyForTheirSubject) {
  {
    const auto shared = [&](uint64_t first, std::unique_ptr<const Index> index) {
      for (uint64_t number = first; number < 200; number += 2) index->keep(number, as_bytes(table_of(number)));
    };
    auto one = next_run().open("subject"), other = next_run().open("subject");
    const std::jthread even(shared, 0, std::move(one)), odd(shared, 1, std::move(other));
  }
  for (uint64_t number = 0; number < 200; ++number) EXPECT_EQ(found("subject", number), table_of(number));
  EXPECT_EQ(found("subject", 200), "");
  EXPECT_EQ(found("third", 0), "");
}

TEST_F(IndexCacheTest, NeverGivesADamagedTableAndRecovers) {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    for (uint64_t number = 0; number < 4; ++number) keep("subject", number);
    const std::string file = must("echo -n indexes/*");
    std::string bytes = read_file(path(file)).value();
    const size_t place = random() % bytes.size();
    if (round % 2 == 0) bytes[place] ^= 1 << random() % 8;
    write(file, round % 2 == 0 ? bytes : bytes.substr(0, place));
    for (uint64_t number = 0; number < 4; ++number)
      ASSERT_THAT(found("subject", number), ::testing::AnyOf("", table_of(number)));
    keep("subject", 9);
    ASSERT_EQ(found("subject", 9), table_of(9));
    must("rm indexes/*");
  }
}

TEST_F(IndexCacheTest, StaysWithinItsSizeByDroppingTheLeastUsed) {
  const std::string large(200 << 10, 'x');
  for (int run = 0; run < 12; ++run) {
    next_run().open(std::to_string(run))->keep(0, as_bytes(large));
    must("for file in indexes/*; do touch -r $file -d '-1 min' $file; done");
    EXPECT_EQ(found("0", 0), large);
  }
  EXPECT_LE(std::stoi(must("cat indexes/* | wc -c")), 1 << 20);
  EXPECT_EQ(found("1", 0), "");
  EXPECT_EQ(found("11", 0), large);
}

TEST_F(IndexCacheTest, IsPrivateOrUnused) {
  keep("subject", 1);
  EXPECT_EQ(must("stat -c %a indexes indexes/*"), "700\n600\n");
  must("chmod g+w indexes");
  EXPECT_EQ(found("subject", 1), "");
  keep("other", 1);
  EXPECT_EQ(must("ls indexes | wc -l"), "1\n");
}

// Counts the readings of the whole list.
class ListingKernel : public testing::FakeKernel {
 public:
  using FakeKernel::FakeKernel;
  kernel::SysResult<std::string> read_start_of(const std::string&) override { return listing.substr(0, 20); }
  kernel::SysResult<std::string> read_file(const std::string& path) override {
    readings += path == "/proc/kallsyms";
    return path == "/proc/kallsyms"    ? listing
           : path == "/proc/modules"   ? modules
           : path.ends_with("boot_id") ? boot
                                       : build;
  }

  std::string listing = "ffffffff81000000 T _text\nffffffffc0000000 t old [m]\n";
  std::string modules = "m 4096 0 - Live 0xffffffffc0000000\n", boot = "first", build = "one";
  int readings = 0;
};

TEST_F(IndexCacheTest, KeepsTheKernelsSymbolsForOneBootAndSetOfModules) {
  ListingKernel kernel(testing::machines::skylake());
  const auto name = [&] {
    const IndexCache indexes = next_run();
    const KernelListing list = read_live_listing(kernel, &indexes);
    return list ? std::string((*list)->symbol_at(LinkAddress{0xffffffffc0000001})->name) : list.error().why;
  };
  EXPECT_EQ(name(), "old");
  kernel.modules = "m 4096 3 - Live 0xffffffffc0000000\n";
  EXPECT_EQ(name(), "old");
  EXPECT_EQ(kernel.readings, 1);
  for (std::string* changed : {&kernel.boot, &kernel.build}) {
    *changed += "x";
    kernel.listing = fmt::format("ffffffff81000000 T _text\nffffffffc0000000 t {} [m]\n", *changed);
    EXPECT_EQ(name(), *changed);
  }
  kernel.listing = "0000000000000000 T _text\n0000000000000000 t old [m]\n";
  EXPECT_THAT(name(), HasSubstr("hid its addresses"));
}

TEST(KernelListing, IsTheSameWhereverItsPiecesEnd) {
  const std::string_view text =
      "ffffffff81000000 T _text\r\n\nffffffffc0000000 t in_module\t[m]\nffffffff81000040 t last";
  for (size_t size = 1; size <= text.size(); ++size) {
    const auto read = [&](const TakePiece& take) -> Result<> {
      for (size_t at = 0; at < text.size(); at += size) take(text.substr(at, size));
      return {};
    };
    const auto list = image::Kallsyms::parse(read, "list").value();
    EXPECT_EQ(list->address_of("_text"), LinkAddress{0xffffffff81000000}) << size;
    EXPECT_EQ(list->address_of("last"), LinkAddress{0xffffffff81000040}) << size;
    EXPECT_TRUE(list->has_module_at("[m]", LinkAddress{0xffffffffc0000000})) << size;
  }
}

TEST_F(IndexCacheTest, HasARecordingOnlyOnceItHasSettledAndNeverAfterAChange) {
  const auto record = [&](uint64_t step) {
    testing::RecordingBuilder built({testing::timer_event(perfdata::sample_field::callchain)});
    for (uint64_t i = 0; i < 1100; ++i) built.sample(1000 * (step * i % 1100 + 1), 7, std::vector<uint64_t>(1000, 1));
    built.write(path("made"));
    must("cat made >perf.data; touch -d @9 perf.data");  // The same file, size and time.
  };
  const auto times = [&] { return must("sonde script -F time"); };
  const auto indexes = [&] { return must("find . -name '*.index' | wc -l"); };
  record(1);
  struct stat file{};
  ASSERT_EQ(::stat(path("perf.data").c_str(), &file), 0);
  const std::string in_order = times();
  if (std::time(nullptr) - file.st_ctime < 3) {
    EXPECT_EQ(indexes(), "0\n");
  }
  const auto read_twice_when_settled = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(3100));
    EXPECT_EQ(times(), in_order);
    EXPECT_EQ(times(), in_order);
  };
  read_twice_when_settled();
  EXPECT_EQ(indexes(), "1\n");
  record(7);
  read_twice_when_settled();
  EXPECT_EQ(indexes(), "2\n");
}

TEST_F(IndexCacheTest, ChangesNoAnswerAndNeverOutlivesABinary) {
  const auto build = [&](std::string_view name) {
    std::string code = fmt::format("static inline int {}_inner(int x) {{ return x * x; }}\n", name);
    for (int i = 0; i < 6000; ++i)
      code += i < 20 ? fmt::format("int {0}_{1}(int x) {{ return {0}_inner(x) + {1}; }}\n", name, i)
                     : fmt::format("int data_{};\n", i);
    write("code.c", code);
    // The same build id, size and time.
    must(
        "cc -O1 -g -shared -Wl,--build-id=0x1234567812345678,-Ttext=0x40000 code.c -o made; cat made >lib; touch -d @9 "
        "lib");
  };
  const auto names = [&] { return must("sonde script -F ip,sym,srcline --inline"); };
  build("one");
  testing::RecordingBuilder built({testing::timer_event(perfdata::sample_field::callchain)});
  const uint64_t text = std::stoull(must("objdump -h lib | awk '$2 == \".text\" { print $6 }'"), nullptr, 16);
  built.exec(1, 7, "app").map(2, 7, 0x10000, 0x1000, path("lib"), text);
  for (uint64_t offset = 0; offset < 0x180; ++offset) built.sample(3 + offset, 7, {0x10000 + offset});
  built.write(path("perf.data"));

  const std::string first = names();
  EXPECT_THAT(first, ::testing::AllOf(HasSubstr("one_inner"), HasSubstr("one_7"), HasSubstr("code.c:9")));
  const std::string sizes = must("wc -c .cache/sonde/*");
  EXPECT_GE(std::stoi(must("ls .cache/sonde | wc -l")), 2);
  EXPECT_EQ(names(), first);
  EXPECT_EQ(must("wc -c .cache/sonde/*"), sizes);
  build("two");
  EXPECT_THAT(names(), ::testing::AllOf(HasSubstr("two_inner"), HasSubstr("two_7"), Not(HasSubstr("one_"))));
  EXPECT_EQ(must("rm -r .cache; SONDE_INDEX_MB=0 sonde script >/dev/null; ls -A | grep -c cache || true"), "0\n");
}

}  // namespace
}  // namespace sonde::store
