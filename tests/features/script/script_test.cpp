#include <random>

#include "perfdata/tracing_data.h"
#include "support/recording_builder.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class ScriptText : public ::testing::Test, protected Sandbox {
 protected:
  // Two runs of one program, which lies at a different address in each.
  static RecordingBuilder two_runs() {
    RecordingBuilder builder({timer_event(perfdata::sample_field::callchain)});
    builder.exec(1000, 7, "first").map(2000, 7, 0x1000, 0x1000, "/no/app");
    builder.exec(3000, 8, "second").map(4000, 8, 0x7f0000001000, 0x1000, "/no/app");
    builder.sample(2'500'000'000, 8, {0x7f0000001010, 0x7f0000001020}, 20);
    builder.sample(1'000'001'234, 7, {0x1010, 0x1020, 0x9999}, 10);
    return builder.end_round();
  }

  Outcome attempt(const RecordingBuilder& builder, std::string_view options) const {
    builder.write(path("perf.data"));
    return run(fmt::format("sonde script -i perf.data {}", options));
  }
  std::string print(const RecordingBuilder& builder, std::string_view options = {}) const {
    const Outcome outcome = attempt(builder, options);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }
};

TEST_F(ScriptText, PrintsSamplesByTimeWithTheAddressesOfTheirProcess) {
  EXPECT_EQ(print(two_runs()),
            "first       7 [000]     1.000001:         10 cpu-clock: \n"
            "\t            1010 [unknown] (/no/app)\n"
            "\t            1020 [unknown] (/no/app)\n"
            "\t            9999 [unknown] ([unknown])\n\n"
            "second       8 [000]     2.500000:         20 cpu-clock: \n"
            "\t    7f0000001010 [unknown] (/no/app)\n"
            "\t    7f0000001020 [unknown] (/no/app)\n\n");
}

TEST_F(ScriptText, FollowsTheChoiceOfFields) {
  EXPECT_EQ(print(two_runs(), "-c first -G -F pid,tid,ip,dsoff"), "      7/7                    1010 (/no/app+0x10)\n");
  EXPECT_EQ(print(two_runs(), "--pid 7 -F -ip,-cpu,-period,+misc --ns"),
            "           first       7 U         1.000001234: cpu-clock: \n");
  EXPECT_EQ(print(two_runs(), "--time 2, --max-stack 1 -F 'sw: IP'"), "\n\t    7f0000001010\n\n");
  EXPECT_EQ(print(two_runs(), "-F sw:"), "");
}

TEST_F(ScriptText, CountsTimeFromTheFirstOrThePreviousLine) {
  const RecordingBuilder builder = two_runs().sample(2'750'000'000, 7, {0x1010});
  EXPECT_EQ(print(builder, "-F time --reltime"), "    0.000000: \n    1.499998: \n    1.749998: \n");
  EXPECT_EQ(print(builder, "-F time --deltatime"), "    0.000000: \n    1.499998: \n    0.250000: \n");
}

TEST_F(ScriptText, ShowsOtherRecordsAmongTheSamples) {
  EXPECT_THAT(
      print(two_runs(), "-F tid --show-task-events --show-round-events"),
      ::testing::EndsWith("      7 PERF_RECORD_COMM exec: first:7/7\n      8 PERF_RECORD_COMM exec: second:8/8\n"
                          "      7 \n      8 \nPERF_RECORD_FINISHED_ROUND\n"));
  EXPECT_THAT(print(two_runs(), "-F tid --show-mmap-events"), HasSubstr("PERF_RECORD_MMAP2 7/7: [0x1000(0x1000) @ 0 "));
}

TEST_F(ScriptText, KeepsNamesFromForgingLines) {
  RecordingBuilder builder({timer_event(perfdata::sample_field::callchain, "odd\nevent")});
  builder.exec(1, 7, "a\nb").map(2, 7, 0x1000, 0x1000, "/tab\there\x1b").sample(3, 7, {0x1010});
  EXPECT_EQ(print(builder, "-F comm,event,ip,dso"),
            "a\\x0ab odd\\x0aevent: \n\t            1010 (/tab\\x09here\\x1b)\n\n");
}

TEST_F(ScriptText, PrintsBranchesAsProfileConvertersReadThem) {
  RecordingBuilder builder({timer_event(perfdata::sample_field::branch_stack)});
  const std::vector<perfdata::Branch> branches{{.from = 0x1010, .to = 0x1020, .predicted = 1, .cycles = 4, .type = 4},
                                               {.from = 0x1030, .to = 0x5000, .mispredicted = 1}};
  perfdata::Sample sample{{.pid = 7, .tid = 7, .time = 3}};
  sample.branches = perfdata::Packed(branches);
  builder.map(2, 7, 0x1000, 0x1000, "/no/app").add(sample);

  EXPECT_EQ(print(builder, "-F brstack"), " 0x1010/0x1020/P/-/-/4/CALL/-  0x1030/0x5000/M/-/-/0//- \n");
  EXPECT_EQ(print(builder, "-F brstackoff"), " 0x10/0x20/P/-/-/4/CALL/-  0x30/0x5000/M/-/-/0//- \n");
}

TEST_F(ScriptText, PrintsATracepointByItsFormat) {
  perfdata::Event event = timer_event(perfdata::sample_field::raw, "post:parcel");
  event.attr.type = perfdata::event_type::tracepoint;
  event.attr.config = 7;
  RecordingBuilder builder({event});
  const std::string format =
      "name: parcel\nID: 7\nformat:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
      "\tfield:short weight;\toffset:2;\tsize:2;\tsigned:1;\n\nprint fmt: \"%d g\", REC->weight\n";
  builder.features.set(perfdata::Feature::tracing_data, perfdata::encode_tracing_data({.formats = {{"post", format}}}));
  const uint16_t raw[] = {7, 250};
  perfdata::Sample sample{{.pid = 7, .tid = 7, .time = 3000, .cpu = 1}};
  sample.raw = std::as_bytes(std::span(raw));

  EXPECT_EQ(print(builder.add(sample)), "              :7       7 [001]     0.000003: post:parcel: 250 g\n");
}

TEST_F(ScriptText, RefusesWhatItCannotPrintAndSaysWhy) {
  const std::pair<const char*, const char*> refusals[] = {
      {"-F addr", "Samples for 'cpu-clock' event do not have ADDR attribute set. Cannot print 'addr' field."},
      {"-F ip,smy", "'sym'"},
      {"-F +ipc", "'ipc' is not supported"},
      {"-F +brstackinsn", "record with -b"},
      {"-F comm,+ip", "some do not"},
      {"-F soft:ip", "no type of event 'soft'"},
      {"report no-such", "cannot find the script 'no-such'"},
      {"-s x.py", "there is no such file"},
      {"-s x.pl", "Perl scripts are not supported"},
      {"--dlfilter x.so", "cannot load the filter 'x.so'"},
      {"--reltime --deltatime", "exclude each other"},
  };
  for (const auto& [options, words] : refusals) {
    const Outcome outcome = attempt(two_runs(), options);
    EXPECT_NE(outcome.status, 0) << options;
    EXPECT_THAT(outcome.err, HasSubstr(words));
    EXPECT_EQ(outcome.out, "");
  }
}

TEST_F(ScriptText, IsTheSameForAnyThreadCountFormAndDestination) {
  namespace field = perfdata::sample_field;
  RecordingBuilder builder({timer_event(field::callchain | field::data_src)});
  std::mt19937_64 random(1);
  for (int32_t pid = 1; pid <= 4; ++pid) builder.exec(1, pid, "app").map(2, pid, pid << 16, 0x1000, "/no/app");
  for (uint64_t round = 0; round < 4; ++round, builder.end_round()) {
    for (int32_t pid = 1; pid <= 4; ++pid) {
      for (uint64_t i = 0; i < 400; ++i) {
        std::vector<uint64_t> chain(1 + random() % 16);
        for (uint64_t& address : chain) address = (pid << 16) + random() % 64;
        perfdata::Sample sample{{.pid = pid, .tid = pid, .time = 10'000 * (1 + round * 400 + i) + random() % 3}};
        sample.callchain = perfdata::Packed(chain);
        sample.data_src = random() & ((1ULL << (8 * round)) - 1);
        builder.add(sample);
      }
    }
  }
  builder.write(path("file.data"));
  builder.write(path("pipe.data"), RecordingBuilder::Form::pipe);

  for (const char* options : {"", "--deltatime --ns -F +data_src"}) {
    must(fmt::format(R"(SONDE_THREADS=1 sonde script -i file.data {0} >one; [ $(grep -c cpu-clock one) = 6400 ] &&
                        SONDE_THREADS=5 sonde script -i file.data {0} | cmp - one &&
                        cat pipe.data | SONDE_THREADS=2 sonde script {0} | cmp - one)",
                     options));
  }
  EXPECT_EQ(run("sonde script -i file.data | head -n 1").err, "");
}

TEST_F(ScriptText, DumpsEachRecordBeforeItsLine) {
  const std::string dump = print(two_runs(), "-D -F comm");
  EXPECT_THAT(dump, HasSubstr(".  0000:  44 00 00 00 00 00 08 00                          D.......        \n"));
  EXPECT_THAT(dump,
              HasSubstr(".....  3: 0000000000009999\n ... thread: first:7\n ...... dso: /no/app\n           first \n"));
}

TEST_F(ScriptText, PrintsTheHeaderWhateverItsFeaturesHold) {
  RecordingBuilder builder = two_runs();
  builder.features.set_text(perfdata::Feature::hostname, "box");
  builder.features.set_numa_nodes({{{.number = 1, .total_kb = 8, .free_kb = 2, .cpus = "0-3"}}});
  EXPECT_THAT(print(builder, "--header-only"), AllOf(HasSubstr("# hostname : box\n"), Not(HasSubstr("first"))));
  EXPECT_THAT(print(builder, "--header -I"), AllOf(HasSubstr("# node1 cpu list : 0-3\n"), HasSubstr("#\nfirst")));

  std::mt19937 random(2);
  for (int turn = 0; turn < 40; ++turn) {
    for (uint32_t number = 3; number < static_cast<uint32_t>(perfdata::Feature::first_unknown); ++number) {
      Bytes rubbish(random() % 300);
      for (std::byte& byte : rubbish) byte = static_cast<std::byte>(random() % (1 + turn) ? 0 : random());
      builder.features.set(perfdata::Feature{number}, rubbish);
    }
    const Outcome outcome = run_in_process({"script", "--header-only", "-I", "-i", builder.write(path("odd.data"))});
    EXPECT_TRUE(outcome.out.ends_with("# ========\n#\n") || !outcome.err.empty()) << turn;
  }
}

class ScriptRun : public RecordingFixture {
 protected:
  // perf 6.1 has narrower columns for process ids, and shows a stack's addresses as offsets into their files.
  std::string lines_of(std::string_view command) const {
    return must(fmt::format(R"({} -i perf.data | sed -E 's/^\t *[0-9a-f]+//; s/ +/ /g; s/^ //')", command));
  }
};

TEST_F(ScriptRun, AgreesWithPerfOnARealProgram) {
  succeed("build -fno-omit-frame-pointer -static -o job; perf record -e cpu-clock:u -F 999 -g ./job 100");
  ASSERT_THAT(lines_of("perf script"), HasSubstr("work+0x"));
  // Beyond main, the C library has no frame pointers and the chain is rubbish.
  for (const char* options :
       {"--no-inline --max-stack 3", "-G --ns", "-F pid,event,ip -G --show-mmap-events --show-task-events"}) {
    EXPECT_EQ(lines_of(fmt::format("sonde script -S work {}", options)),
              lines_of(fmt::format("perf script -S work {}", options)));
  }
}

TEST_F(ScriptRun, GivesInlinedFunctionsTheirOwnLinesInEveryProcess) {
  write("nest.c", R"(#include "burn.h"
    INLINED void inner(void) { BURN(60); }
    REAL void outer(void) { inner(); }
    int main(void) { outer(); })");
  const std::string text = succeed(R"(cc -O2 -g -fPIE -pie -I"$PROGRAMS" nest.c -o nest
                                      record --call-graph fp sh -c './nest; ./nest'
                                      sonde script -i perf.data -S outer --max-stack 1 -F ip,sym,srcline)");
  size_t stacks = 0;
  for (size_t at = text.find(" inner\n"); at != text.npos; at = text.find(" inner\n", at + 1), ++stacks) {
    const std::string address = text.substr(at - 16, 16);
    EXPECT_THAT(text.substr(at, 100),
                ::testing::StartsWith(" inner\n  nest.c:2 (inlined)\n\t" + address + " outer\n  nest.c:3\n"));
  }
  EXPECT_GE(stacks, 60U);
}

TEST_F(ScriptRun, ListsBuildIdsOfProgramsAndRecordings) {
  succeed("build -Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567 -o job; record ./job 50");
  const std::string line = "0123456789abcdef0123456789abcdef01234567 " + path("job") + "\n";
  EXPECT_EQ(must("sonde buildid-list -i job"), line.substr(0, 40) + "\n");
  EXPECT_THAT(must("sonde buildid-list -i perf.data"), HasSubstr(line));
  EXPECT_EQ(must("sonde buildid-list -k"), must("perf buildid-list -k"));
  EXPECT_THAT(attempt("build -Wl,--build-id=none -o bare; sonde buildid-list -i bare").err, HasSubstr("no build id"));
}

TEST_F(ScriptText, ListsOnlyTheFilesThatSamplesHitWhenAsked) {
  RecordingBuilder builder = two_runs();
  const std::string used(40, 'a'), idle(40, 'b');
  builder.features.set_build_ids({{{.build_id = *BuildId::from_hex(idle), .path = "/no/idle"},
                                   {.build_id = *BuildId::from_hex(used), .path = "/no/app"}}});
  builder.write(path("perf.data"));
  EXPECT_EQ(must("sonde buildid-list -i perf.data"), used + " /no/app\n" + idle + " /no/idle\n");
  EXPECT_EQ(must("sonde buildid-list -i perf.data -H"), used + " /no/app\n");
}

}  // namespace
}  // namespace sonde::testing
