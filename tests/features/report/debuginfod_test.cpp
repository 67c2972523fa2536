// Against the real server. It listens on every interface, so it runs in a network namespace of its own.
#include <fmt/format.h>

#include "image/elf/elf_file.h"
#include "support/image_fixture.h"
#include "support/recording_builder.h"

namespace sonde::features {
namespace {

using ::testing::HasSubstr;

class DebuginfodTest : public testing::ImageFixture {
 protected:
  void SetUp() override {
    if (sandbox.run("unshare -rn ip link set lo up").status != 0) GTEST_SKIP() << "cannot make a network namespace";
    sandbox.write("app.c", "static int work(int x) { return x * 3; }\nint main(int n) { return work(n); }");
    sandbox.must("mkdir served; gcc -w -g app.c -o served/full; strip served/full -o app");
    const auto file = image::ElfFile::open(sandbox.path("app")).value();
    const uint64_t work = raw(file->file_offset(address_in("served/full", "work")).value());
    const std::vector<perfdata::BuildIdEntry> ids{{.build_id = file->build_id(), .path = file->path()}};
    testing::RecordingBuilder recording;
    recording.features.set_build_ids(ids);
    recording.map(1, 7, 0x400000, 0x10000, file->path()).sample(2, 7, {0x400000 + work});
    recording.write(sandbox.path("perf.data"));
  }

  // $server is its process.
  testing::Outcome with_server(std::string_view script) const {
    sandbox.write("inside.sh", fmt::format(R"(
      ip link set lo up
      debuginfod -F -d :memory: -p 8002 served >server.log 2>&1 & server=$!
      trap 'kill -KILL $server' EXIT
      unset http_proxy HTTP_PROXY all_proxy ALL_PROXY
      export DEBUGINFOD_URLS=http://127.0.0.1:8002
      for _ in {{1..600}}; do
        DEBUGINFOD_CACHE_PATH=$(mktemp -d -p .) debuginfod-find debuginfo ./app >/dev/null 2>&1 && break
        sleep 0.05
      done
      {})",
                                           script));
    return sandbox.run("unshare -rn bash inside.sh");
  }

  // `$serve PORT MANNER COMMAND...` runs tests/programs/debuginfod_server.py.
  testing::Outcome with_made_up_servers(std::string_view script) const {
    sandbox.write("inside.sh", fmt::format(R"(
      ip link set lo up
      unset http_proxy HTTP_PROXY all_proxy ALL_PROXY
      export DEBUGINFOD_URLS=http://127.0.0.1:8002
      serve="python3 $PROGRAMS/debuginfod_server.py"
      {})",
                                           script));
    return sandbox.run("unshare -rn bash inside.sh");
  }
};

TEST_F(DebuginfodTest, FetchesSymbolsAndLines) {
  EXPECT_THAT(sandbox.must("sonde script -F ip,sym"), HasSubstr("[unknown]"));
  const auto outcome = with_server("sonde script -F ip,sym,srcline");
  EXPECT_THAT(outcome.out, ::testing::AllOf(HasSubstr(" work"), HasSubstr("app.c:1"))) << outcome.err;
}

TEST_F(DebuginfodTest, FetchesABinaryThatIsGone) {
  const auto outcome = with_server("rm app; sonde script -F ip,sym");
  EXPECT_THAT(outcome.out, HasSubstr(" work")) << outcome.err;
}

TEST_F(DebuginfodTest, GivesUpOnAServerThatDoesNotAnswer) {
  const auto outcome = with_server("kill -STOP $server; DEBUGINFOD_TIMEOUT=1 sonde script -F ip,sym");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("[unknown]"));
  EXPECT_THAT(outcome.err, HasSubstr("did not answer in time"));
}

TEST_F(DebuginfodTest, AsksAgainAfterATimeOut) {
  const auto outcome = with_made_up_servers(R"(
      rm app
      DEBUGINFOD_TIMEOUT=1 $serve 8002 silent sonde script -F ip,sym
      $serve 8002 full sonde script -F ip,sym)");
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("unknown.*\n.* work")) << outcome.err;
}

TEST_F(DebuginfodTest, WaitsForAReplyThatIsSlowButSteady) {
  const auto outcome = with_made_up_servers("DEBUGINFOD_TIMEOUT=2 $serve 8002 slow sonde script -F ip,sym");
  EXPECT_THAT(outcome.out, HasSubstr(" work")) << outcome.err;
}

TEST_F(DebuginfodTest, TellsASourcePathOnlyToAServerThatHasTheBuild) {
  const auto outcome = with_made_up_servers(R"(
      mv app.c served; cp served/full app
      DEBUGINFOD_URLS+=" http://127.0.0.1:8003"
      $serve 8002 empty $serve 8003 empty sonde annotate --stdio >without
      $serve 8002 empty $serve 8003 full sonde annotate --stdio >with
      sonde annotate --stdio >cached)");
  EXPECT_EQ(sandbox.must("grep -l 'return x \\* 3' without with cached"), "with\ncached\n") << outcome.err;
  EXPECT_THAT(sandbox.must("sort -u asked.8002"), ::testing::MatchesRegex("/buildid/[0-9a-f]+/debuginfo sonde\n"));
  EXPECT_EQ(sandbox.must("grep -c app.c asked.8003"), "1\n");
}

TEST_F(DebuginfodTest, DoesNotAskAboutGeneratedCode) {
  const BuildId id = image::ElfFile::open(sandbox.path("app")).value()->build_id();
  const std::vector<perfdata::BuildIdEntry> ids{{.build_id = id, .path = "/gone/jitted-7-1.so"}};
  testing::RecordingBuilder recording;
  recording.features.set_build_ids(ids);
  recording.map(1, 7, 0x400000, 0x10000, ids[0].path).sample(2, 7, {0x401000}).write(sandbox.path("perf.data"));
  EXPECT_EQ(with_made_up_servers("$serve 8002 empty sonde script -F ip,sym && ! test -e asked.8002").status, 0);
}

TEST_F(DebuginfodTest, SaysWhenNoServerListens) {
  const auto outcome = with_server("kill -KILL $server; wait; sonde script -F ip,sym");
  EXPECT_THAT(outcome.out, HasSubstr("[unknown]"));
  EXPECT_THAT(outcome.err, HasSubstr("connection refused"));
}

}  // namespace
}  // namespace sonde::features
