// Arguments hold passwords. Unless they are asked for, they reach no recording, page or export.
#include "command/typed_command.h"
#include "features/catalog.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Secrets : public RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    if (IsSkipped()) return;
    write("child", "./job 60 --password=hunter2; true\n");
    succeed("build -o job");
  }

  // Writes a recording in every format, and gives the names of the files that hold the text.
  std::string formats_holding(std::string_view text, std::string_view options) const {
    return must(fmt::format(R"(mkdir -p out
      for format in html svg; do sonde flame {1} -o out/$format.$format; done
      for format in folded speedscope firefox chrome jsonl; do sonde export {1} --format $format -o out/$format; done
      sonde export {1} --format pprof | gzip -d >out/pprof
      sonde data convert {1} -f --to-json out/json
      cd out; grep -l '{0}' * | xargs || true)",
                            text, options));
  }
};

TEST_F(Secrets, StayOutOfRecordings) {
  succeed(R"(export TOKEN=hunter2
    record -g sh child hunter2
    sonde stat record -o counts.data sh child hunter2
    sonde flame --save saved.data -- sh child hunter2
    sonde record -e cpu-clock:u -o - sh child hunter2 >pipe.data)");

  EXPECT_EQ(must("grep -l hunter2 *.data *.html || true"), "");
  EXPECT_EQ(stored().metadata.features.command_line().back(), "sh");
  EXPECT_THAT(attempt("sonde report --stdio -s cmdline").err, HasSubstr("record with --cmdline"));
}

TEST_F(Secrets, AreShownIfTheyWereRecordedOnPurpose) {
  succeed("record -g --cmdline sh child typed-word");

  EXPECT_EQ(formats_holding("hunter2", ""), "chrome firefox html.html jsonl pprof speedscope\n");
  // jsonl has no title, so it holds the shell's words only if the shell was sampled.
  EXPECT_THAT(formats_holding("typed-word", ""),
              ::testing::MatchesRegex("chrome firefox html.html json (jsonl )?pprof speedscope svg.svg\n"));
  EXPECT_THAT(succeed("sonde flame --cmdline -o x.html -- sh child; cat x.html"), HasSubstr("--password=hunter2"));
}

TEST_F(Secrets, ThatWereAskedForTellRunsOfOneProgramApart) {
  succeed(R"(./job 5000 0 earlier & await ready
             record --cmdline -o attached.data -p $! sleep 0.2; kill $!
             record --cmdline -z sh -c './job 60 0 "$0"; env ./job 60 0 second' $'first\n'
             sonde inject -i perf.data -o copy.data
             record -o plain.data ./job 60 0 hunter2)");
  const auto rows_of = [this](std::string_view file) {
    return must(fmt::format("sonde report --stdio -s cmdline -i {}", file));
  };

  for (const char* file : {"perf.data", "copy.data"}) {
    EXPECT_THAT(rows_of(file), HasSubstr("%  ./job 60 0 first\\x0a\n"));
    EXPECT_THAT(rows_of(file), HasSubstr("%  ./job 60 0 second\n"));
    EXPECT_EQ(run(fmt::format("perf script -i {} >/dev/null", file)).err, "");
  }
  EXPECT_THAT(rows_of("attached.data"), HasSubstr("./job 5000 0 earlier"));
  EXPECT_THAT(rows_of("plain.data"), HasSubstr("[job]"));
}

TEST_F(Secrets, InTheHeaderOfPerfsRecordingStayOutUnlessTheReaderAsks) {
  succeed("perf record -N -e cpu-clock:u ./job 60 --password=hunter2 -- hunter2");

  EXPECT_EQ(formats_holding("hunter2", ""), "\n");
  EXPECT_THAT(must("cat out/html.html"), HasSubstr("<title>./job "));
  EXPECT_EQ(formats_holding("hunter2", "--cmdline"), "chrome firefox html.html json pprof speedscope svg.svg\n");
}

std::vector<std::string> words_shown_of(std::string_view line) {
  const std::vector<std::string_view> words = split_list(line, ' ');
  return command::TypedCommand(features::command_catalog(), {words.begin(), words.end()}, false).words();
}

TEST(TypedCommand, EndsAtTheWorkloadsName) {
  EXPECT_THAT(words_shown_of("perf record -F 99 -g db -p x"), ElementsAre("perf", "record", "-F", "99", "-g", "db"));
  EXPECT_THAT(words_shown_of("perf sched record -- db x"), ElementsAre("perf", "sched", "record", "--", "db"));
  EXPECT_THAT(words_shown_of("perf record db --cmdline x"), ElementsAre("perf", "record", "db"));
  EXPECT_THAT(words_shown_of("sonde record --cmdline --no-cmdline db x").back(), "db");
  EXPECT_THAT(words_shown_of("sonde record --cmd db x").back(), "x");
  for (const std::string recorder : {"kvm record", "kvm --host record", "kvm stat record", "sched stats record",
                                     "kmem --page record", "kwork record", "timechart record", "script record calls"}) {
    EXPECT_THAT(words_shown_of("perf " + recorder + " db x"), Not(::testing::Contains("x"))) << recorder;
  }
}

TEST(TypedCommand, ThatIsNotUnderstoodKeepsOnlyWhatSurelyIsNoArgument) {
  EXPECT_THAT(words_shown_of("perf record --some-day db x"), ElementsAre("perf", "record"));
  EXPECT_THAT(words_shown_of("perf later record db x"), ElementsAre("perf", "later"));
  EXPECT_THAT(words_shown_of("tool --password=x"), ElementsAre("tool"));
}

TEST(TypedCommand, IsTitledByWhatWasMeasured) {
  EXPECT_EQ(command::TypedCommand(features::command_catalog(), {"/bin/perf", "record", "./db", "x"}, false).title(),
            "./db");
  EXPECT_EQ(command::TypedCommand(features::command_catalog(), {"/bin/perf", "record", "-p", "7", "sleep", "5"}, false)
                .title(),
            "perf record -p 7 sleep");
}

}  // namespace
}  // namespace sonde::testing
