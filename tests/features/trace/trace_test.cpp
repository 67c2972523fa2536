// `trace -i` on made-up recordings, and the command lines that `trace` refuses.
#include <filesystem>

#include <gmock/gmock.h>

#include "base/byte_writer.h"
#include "perfdata/tracing_data.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"
#include "tracepoints/syscalls/syscall_table.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class RecordedTrace : public ::testing::Test, protected Sandbox {
 protected:
  enum Event : size_t { entry, exit, probe, copies };
  static constexpr uint64_t us = 1000, cwd = -100ULL;

  RecordedTrace()
      : made({event(entry, "raw_syscalls:sys_enter"), event(exit, "raw_syscalls:sys_exit"),
              event(probe, "probe:vfs_getname"), event(copies, "syscall_arguments")}) {
    made.events[copies].attr.type = perfdata::event_type::software;
    made.events[copies].attr.config = perfdata::software_event::bpf_output;
    const std::string number = "\tfield:long id;\toffset:8;\tsize:8;\tsigned:1;\n";
    const perfdata::TracingData data{
        .formats = {
            {"raw_syscalls",
             format("sys_enter", entry, number + "\tfield:unsigned long args[6];\toffset:16;\tsize:48;\tsigned:0;\n")},
            {"raw_syscalls", format("sys_exit", exit, number + "\tfield:long ret;\toffset:16;\tsize:8;\tsigned:1;\n")},
            {"probe",
             format("vfs_getname", probe, "\tfield:__data_loc char[] pathname;\toffset:8;\tsize:4;\tsigned:1;\n")}}};
    made.features.set(perfdata::Feature::tracing_data, perfdata::encode_tracing_data(data));
    set_machine("aarch64");
    made.exec(1, 10, "ant").exec(2, 20, "bee");
  }

  static perfdata::Event event(Event index, std::string name) {
    perfdata::Event described = timer_event(perfdata::sample_field::raw, std::move(name), index + 1);
    described.attr.type = perfdata::event_type::tracepoint;
    described.attr.config = index + 100;
    return described;
  }
  static std::string format(const std::string& name, Event index, const std::string& fields) {
    return "name: " + name + "\nID: " + std::to_string(index + 100) +
           "\nformat:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n" + fields +
           "\nprint fmt: \"\"\n";
  }

  void set_machine(std::string_view name) { made.features.set_text(perfdata::Feature::arch, name); }
  void add(Event index, uint64_t time, int32_t tid, Bytes raw) {
    raw.resize(align_up(raw.size() + 4, 8) - 4);
    made.add(perfdata::Sample{{.pid = tid, .tid = tid, .time = time * us}, 0, 0, 0, 1, {}, {}, raw}, index);
  }
  void add_words(Event index, uint64_t time, int32_t tid, const std::vector<uint64_t>& words) {
    const ByteSpan bytes = std::as_bytes(std::span(words));
    add(index, time, tid, {bytes.begin(), bytes.end()});
  }
  void enter(uint64_t time, int32_t tid, uint64_t call, std::array<uint64_t, 6> with = {}) {
    add_words(entry, time, tid, {0, call, with[0], with[1], with[2], with[3], with[4], with[5]});
  }
  void leave(uint64_t time, int32_t tid, uint64_t call, int64_t result) {
    add_words(exit, time, tid, {0, call, static_cast<uint64_t>(result)});
  }
  void copy(uint64_t time, int32_t tid, kernel::CopyHeader header, std::string_view text) {
    Bytes raw(sizeof header);
    store_at(raw.data(), header);
    ByteWriter(raw).write_padded_string(text, 4);
    add(copies, time, tid, raw);
  }

  Outcome trace(std::vector<std::string> words = {}) {
    words.insert(words.begin(), {"trace", "-o", "-", "-i", made.write(path("calls.data"))});
    return run_in_process(words);
  }

  // arm64's numbers.
  static constexpr uint64_t openat = 56, close = 57, read = 63;
  void add_two_threads() {
    enter(1000, 10, read, {3, 0x1000, 16});
    enter(1100, 20, close, {9});
    leave(1102, 20, close, -9);
    leave(3500, 10, read, 16);
    enter(4000, 10, read, {3, 0x1000, 16});
    leave(4500, 10, read, 0);
  }

  RecordingBuilder made;
};

TEST_F(RecordedTrace, KeepsPerfsLayout) {
  add_two_threads();
  leave(5000, 20, read, 1);
  enter(6000, 20, 999, {1});
  EXPECT_EQ(trace().out,
            R"(     0.000 (         ): ant/10 read(fd: 3, buf: 0x1000, count: 16)                                ...
     0.100 ( 0.002 ms): bee/20 close(fd: 9)                                                          = -1 EBADF (Bad file descriptor)
     0.000 ( 2.500 ms): ant/10  ... [continued]: read())                                             = 16
     3.000 ( 0.500 ms): ant/10 read(fd: 3, buf: 0x1000, count: 16)                                   = 0
         ? (         ): bee/20  ... [continued]: read())                                             = 1
     5.000 (         ): bee/20 syscall_999(arg0: 0x1)                                             ...
)");
}

TEST_F(RecordedTrace, SummarizesEachThread) {
  add_two_threads();
  const std::string text = trace({"--errno-summary"}).out;
  EXPECT_THAT(text, AllOf(HasSubstr(" ant (10), 4 events, 66.7%\n"), Not(HasSubstr("read(")),
                          HasSubstr("   read                   2      0     3.000     0.500     1.500     2.500     "
                                    "2.500     2.500     66.67%\n"),
                          HasSubstr("   total                  2      0     3.000"),
                          HasSubstr(" In all threads: 3 calls, 1 error, 3.002 msec"),
                          HasSubstr("   close                  1      1     0.002"), HasSubstr("\t\t\t\tEBADF: 1\n")));
  EXPECT_THAT(trace({"-S"}).out, AllOf(HasSubstr("read("), HasSubstr("Summary of events"), Not(HasSubstr("EBADF: 1"))));
}

TEST_F(RecordedTrace, Filters) {
  add_two_threads();
  const std::pair<std::vector<std::string>, std::string_view> only_lines[] = {
      {{"--duration", "0.6"}, "     0.000 ( 2.500 ms): ant/10 read(fd: 3"},
      {{"--failure"}, "bee/20 close("},
      {{"-e", "close", "-T"}, "     1.100 ( 0.002 ms): bee/20 close("},
      {{"-e", "!read", "--no-comm"}, "ms): 20 close("},
      {{"--filter-pids", "7, 10"}, "bee/20 close("},
      {{"-p", "20"}, "bee/20 close("},
      {{"-t", "10", "--max-events", "1"}, "( 2.500 ms): ant/10 read("},
  };
  for (const auto& [words, line] : only_lines) {
    const std::string text = trace(words).out;
    EXPECT_THAT(text, HasSubstr(line)) << words[0];
    EXPECT_EQ(std::ranges::count(text, '\n'), 1) << text;
  }
}

TEST_F(RecordedTrace, FollowsTheUsersSettings) {
  enter(1, 10, read, {3, 0, 16});
  leave(2, 10, read, 0);
  made.write(path("calls.data"));
  write(".perfconfig", "[trace]\nshow_timestamp = no\nshow_duration = no\nshow_zeros = yes\n");
  EXPECT_THAT(run("sonde trace -i calls.data").err, ::testing::StartsWith("ant/10 read(fd: 3, buf: 0x0, count: 16) "));
  write(".perfconfig", "[trace]\nshow_arg_names = no\n");
  EXPECT_THAT(run("sonde trace -i calls.data").err, HasSubstr("ms): ant/10 read(3, 0x0, 16) "));
}

TEST_F(RecordedTrace, NumbersAndFlagsAreThoseOfTheRecordedMachine) {
  enter(1, 10, openat, {cwd, 0, 0x4000});
  leave(2, 10, openat, 3);
  enter(3, 10, 257, {cwd, 0, 0x4000});
  leave(4, 10, 257, 3);
  EXPECT_THAT(trace().out, HasSubstr("openat(dfd: CWD, flags: RDONLY|DIRECTORY)"));
  set_machine("s390x");
  EXPECT_THAT(trace().out, HasSubstr("syscall_56(arg0: 0xffffffffffffff9c, arg2: 0x4000)"));
  EXPECT_THAT(trace().err, HasSubstr("no table for s390x"));
  if (!std::filesystem::exists("/usr/include/x86_64-linux-gnu")) GTEST_SKIP() << "there are no headers for x86-64";
  set_machine("x86_64");
  EXPECT_THAT(trace().out, AllOf(HasSubstr("openat(dfd: CWD, flags: RDONLY|DIRECT)"), HasSubstr("clone(")));
}

TEST_F(RecordedTrace, GivesNoWrongNamesToTheCallsOf32BitPrograms) {
  made.map(3, 10, 0xf7f00000, 0x1000, "[vdso]").map(4, 20, 0x7f0000000000, 0x1000, "[vdso]").fork(5, 10, 11);
  leave(1, 11, close, 0);
  leave(2, 20, close, 0);
  EXPECT_THAT(trace({"-S"}).out, AllOf(HasSubstr("ant/11  ... [continued]: syscall_57("), HasSubstr("   syscall_57  "),
                                       HasSubstr("bee/20  ... [continued]: close(")));
}

TEST_F(RecordedTrace, NamesCallsByTheWidthOfTheProgramThatMadeThem) {
  set_machine("x86_64");
  made.map(3, 10, 0x7f0000000000, 0x1000, "[vdso]");
  enter(1, 10, 12);
  leave(2, 10, 12, 0x5000);
  enter(3, 10, 59);
  made.map(4 * us, 10, 0xf7f00000, 0x1000, "[vdso]");
  leave(5, 10, 11, 0);
  enter(6, 10, 12, {0x1000});
  copy(7, 10, {kernel::call_numbers + 12, 0, 4}, "/ab");
  leave(8, 10, 12, 0);
  enter(9, 10, 19, {3, 0xfffffffe, 2});
  leave(10, 10, 19, 7);
  EXPECT_THAT(trace({"-S"}).out,
              AllOf(HasSubstr(" brk()"), HasSubstr(" execve()"), HasSubstr(" chdir(filename: \"/ab\")"),
                    HasSubstr(" lseek(fd: 3, offset: -2, whence: END)"), HasSubstr("   chdir   ")));
  EXPECT_THAT(trace({"-e", "chdir"}).out, AllOf(HasSubstr("chdir("), Not(HasSubstr("brk"))));
}

TEST_F(RecordedTrace, TakesPathsFromAProbeOrFromALateCopy) {
  enter(1, 10, openat, {cwd, 0x1000});
  Bytes raw;
  ByteWriter(raw).write<uint64_t>(0);
  ByteWriter(raw).write<uint32_t>(8 << 16 | 12);
  ByteWriter(raw).write_padded_string("/probed", 4);
  add(probe, 2, 10, raw);
  leave(3, 10, openat, 3);
  enter(4, 10, openat, {3, 0x1000});
  leave(5, 10, openat, 4);
  copy(6, 10, {openat, 1, 5}, "late");
  enter(7, 10, close, {4});
  leave(8, 10, close, 0);
  EXPECT_THAT(trace().out,
              AllOf(HasSubstr("openat(dfd: CWD, filename: \"/probed\""), Not(HasSubstr("vfs_getname")),
                    HasSubstr("openat(dfd: 3</probed>, filename: \"late\""), HasSubstr("close(fd: 4</probed/late>)")));
}

TEST_F(RecordedTrace, ALossIsShownAndJoinsNoCallsAcrossIt) {
  enter(1, 10, read, {3});
  made.add(perfdata::LostRecord{.count = 12}, {.pid = 10, .tid = 10, .time = 2 * us});
  leave(3, 10, read, 5);
  const Outcome outcome = trace();
  EXPECT_THAT(outcome.out, HasSubstr("...\nLOST 12 events!\n         ? (         ): ant/10  ... [continued]: read())"));
  EXPECT_THAT(outcome.err, HasSubstr("12 samples"));
}

TEST_F(RecordedTrace, DamagedSamplesCostOnlyThemselves) {
  add_words(entry, 1, 10, {0});
  add_words(exit, 2, 10, {0, read});
  enter(3, 10, openat, {cwd, 0x1000});
  copy(4, 10, {openat, 9, 2}, "x");
  copy(5, 10, {openat, 5, 2}, "x");
  copy(6, 10, {openat, 1, 4000}, "x");
  leave(7, 10, openat, -4000);
  enter(8, 10, INT64_MIN);
  const Outcome outcome = trace();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("filename: 0x1000"), HasSubstr("= -4000\n"), HasSubstr("syscall_-9223")));
}

TEST_F(RecordedTrace, SumsAllThreadsAndListsTheLongestCalls) {
  constexpr uint64_t getpid = 172, getuid = 174;
  for (const int32_t tid : {10, 20}) {
    enter(tid, tid, getpid);
    leave(tid + 5, tid, getpid, tid);
    enter(tid + 6, tid, getuid);
    leave(tid + 7, tid, getuid, 0);
  }
  const Outcome outcome = trace({"-s", "--summary-mode", "total", "--max-summary", "1"});
  EXPECT_THAT(outcome.out + outcome.err,
              AllOf(HasSubstr(" total, 8 events\n"), ::testing::ContainsRegex("getpid +2 +0 +0.010"),
                    ::testing::ContainsRegex("total +4 +0 +0.012"), Not(HasSubstr("getuid")), Not(HasSubstr("ant"))));
}

TEST_F(RecordedTrace, RefusesWhatItCannotDoAndSaysWhy) {
  const std::pair<std::vector<std::string>, std::string_view> mistakes[] = {
      {{"-e", "opnat"}, "did you mean 'openat'"},
      {{"-e", ","}, "-e names nothing"},
      {{"-e", "!sched:sched_switch"}, "only to system calls"},
      {{"-e", "read", "--filter", "fd == 1"}, "needs a tracepoint"},
      {{"--no-syscalls"}, "nothing is left"},
      {{"--pf", "some"}, "all, maj or min"},
      {{"--duration", "-1"}, "milliseconds"},
      {{"--filter-pids", "init"}, "not a process"},
      {{"--sched"}, "needs -s or -S"},
      {{"--summary-mode", "process"}, "thread, total, cgroup"},
      {{"true"}, "cannot be combined"},
  };
  for (const auto& [words, reason] : mistakes) {
    const Outcome outcome = trace(words);
    EXPECT_EQ(outcome.status, 129) << words[0];
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }
  const std::string samples = RecordingBuilder().sample(1, 10, {0x1000}).write(path("samples.data"));
  EXPECT_THAT(run_in_process({"trace", "-i", samples}).err, HasSubstr("sonde trace record"));
}

TEST(SyscallTables, EverySignatureIsUnderstood) {
  for (const char* machine : {"x86_64", "aarch64"}) {
    const tracepoints::SyscallTable table(machine);
    for (int64_t number = 0; number < static_cast<int64_t>(tracepoints::syscall_slots); ++number) {
      const tracepoints::Syscall& call = table[number];
      EXPECT_LE(call.outcome, tracepoints::Outcome::directory) << call.name;
      EXPECT_LE(call.arguments.size(), 6U) << call.name;
      for (const auto& argument : call.arguments)
        EXPECT_LE(argument.kind, tracepoints::ArgumentKind::fd_pair) << call.name;
    }
  }
}

TEST(SyscallTables, KnowRecentCallsOfEveryMachineWhereverTheyWereBuilt) {
  const tracepoints::SyscallTable x86("x86_64"), arm("aarch64"), other("riscv64");
  EXPECT_EQ(x86[257].name, "openat");
  EXPECT_EQ(x86[tracepoints::syscall_slot(295, true)].name, "openat");
  EXPECT_EQ(arm[56].name, "openat");
  EXPECT_EQ(arm[469].name, "file_setattr");
  EXPECT_TRUE(x86[469].takes(tracepoints::ArgumentKind::path));
  EXPECT_TRUE(arm.matching("open").none());
  EXPECT_TRUE(other.empty());
}

TEST(SyscallTables, FiltersJoinNeighboursAndKeepUnknownCalls) {
  tracepoints::SyscallSet calls;
  EXPECT_EQ(tracepoints::syscall_filter(calls.set(1).set(4).set(5).set(6)), "id==1||(id>=4&&id<=6)");
  EXPECT_EQ(tracepoints::syscall_filter(~tracepoints::with_same_numbers(calls)), "id==0||(id>=2&&id<=3)||id>=7||id<0");
}

}  // namespace
}  // namespace sonde::testing
