// `trace` on real programs. Whole machines, cgroups and probes are for the guest's cases.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/lines.h"
#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class LiveTracing : public ::testing::Test, protected Sandbox {
 protected:
  void SetUp() override {
    if (!testing::may_use_tracepoints() || !testing::may_use_bpf()) GTEST_SKIP() << "this needs tracefs and BPF";
    must(R"(cc -O2 -g -w -fomit-frame-pointer -pthread "$PROGRAMS/known_calls.c" -o job)");
  }

  // Without the padding, and with this folder as "~".
  std::string lines(std::string_view script) const {
    return must(fmt::format(R"(set +e; {{ {}
      }} 2>&1 | tr -s ' ' | sed "s|$(pwd -P)|~|g"; true)",
                            script));
  }

  static size_t count_lines(std::string_view text, std::string_view part) {
    size_t count = 0;
    for (LineReader reader(text); const auto line = reader.next();) count += line->find(part) != line->npos;
    return count;
  }

  static void expect_known_calls(const std::string& text) {
    for (const char* expected : {
             R"(pathname: "folder", mode: 0750) = 0)",
             R"(<~/folder>, filename: "made", flags: WRONLY|CREAT|CLOEXEC, mode: 0640) = )",
             "write(fd: 20<~/folder/made>, buf: 0x",
             "close(fd: 20<~/folder/made>) = 0",
             "write(fd: 20, buf: 0x",
             "count: 4) = -1 EBADF (Bad file descriptor)",
             R"(oldname: "made", newdfd: CWD, newname: "moved") = 0)",
             R"(filename: "odd\x0a\"name\"\x1b", flags: RDONLY) = -1 ENOENT (No such file or directory))",
             R"(openat(dfd: CWD, filename: "/missing/untouched", flags: RDONLY) = -1 ENOENT)",
             "filename: 0x8, flags: RDONLY) = -1 EFAULT",
             "socket(family: LOCAL, type: STREAM|CLOEXEC) = ",
             "<socket>, umyaddr: { .family: LOCAL, path: meeting }, addrlen: 110) = 0",
             "usockaddr: { .family: LOCAL, path: meeting }",
             "connect(fd: -1, uservaddr: { .family: INET, port: 8080, addr: 127.0.0.1 }, addrlen: 16) = -1 EBADF",
             "{ .family: INET6, port: 443, addr: ::1 }",
             R"(execve(filename: "/proc/self/exe")",
             R"(filename: "/missing/child")",
             "fsync(fd: 21<pipe>)",
             "fsync(fd: 22) = -1 EBADF",
             " (job), sig: USR1) = 0",
             "rqtp: { .tv_sec: 0, .tv_nsec: 30000000 }",
             "exit_group(error_code: 3) = ?",
         }) {
      EXPECT_THAT(text, HasSubstr(expected));
    }
  }
};

TEST_F(LiveTracing, DecodesArgumentsAndPassesOnTheStatus) {
  const std::string text = lines("sonde trace ./job || echo status $?");
  expect_known_calls(text);
  EXPECT_THAT(text, HasSubstr("status 3"));
}

TEST_F(LiveTracing, ARecordingShowsTheSameAndPerfReadsIt) {
  must("sonde trace record -o calls.data ./job || test $? = 3");
  // A recording does not know the first working folder.
  expect_known_calls(lines("sonde trace -i calls.data 2>&1 | sed 's|<folder|<~/folder|'"));
  EXPECT_THAT(lines("perf script -i calls.data -F event"), HasSubstr("raw_syscalls:sys_enter"));
}

TEST_F(LiveTracing, SummarizesPerfsRecordingAsPerfDoes) {
  must("perf record -q -o calls.data -e raw_syscalls:sys_enter,raw_syscalls:sys_exit ./job deep");
  const auto counts = [&](std::string_view tool) {
    return must(fmt::format(
        "{} trace -s -i calls.data 2>&1 | awk '/%$/ && NF >= 8 && $1 != \"total\" {{ print $1, $2, $3 }}' | sort",
        tool));
  };
  EXPECT_THAT(counts("sonde"), AllOf(ContainsRegex("openat [0-9]+ [1-9]"), counts("perf")));
}

TEST_F(LiveTracing, ChosenCallsKeepTheNamesOfTheirDescriptors) {
  const std::string text = lines("sonde trace -e 'Write, fsy*' -o calls ./job; cat calls");
  EXPECT_THAT(text, AllOf(HasSubstr("write(fd: 20<~/folder/made>"), HasSubstr("fsync(fd: 21<pipe>)")));
  EXPECT_EQ(count_lines(text, "write(") + count_lines(text, "fsync("), count_lines(text, "")) << text;
  EXPECT_THAT(lines("sonde trace -e '!openat,close' ./job deep"),
              AllOf(HasSubstr("exit_group("), Not(HasSubstr("openat(")), Not(HasSubstr("close("))));
  EXPECT_THAT(lines("sonde trace --no-inherit -e openat ./job"),
              AllOf(HasSubstr("/missing/untouched"), Not(HasSubstr("/missing/child"))));
}

TEST_F(LiveTracing, EachThreadKeepsItsOwnPaths) {
  const std::string text = lines("sonde trace --failure -e openat ./job threads");
  for (const char* name : {"\"/missing/a\"", "\"/missing/b\"", "\"/missing/c\"", "\"/missing/d\""}) {
    EXPECT_EQ(count_lines(text, name), 2000U) << name;
  }
}

TEST_F(LiveTracing, MixesInTracepointsAndFaults) {
  EXPECT_THAT(lines("sonde trace -F all -e exit_group,sched:sched_process_exec ./job deep"),
              ContainsRegex("sched:sched_process_exec\\(filename: \"./job\", pid: [0-9]+ \\(job\\).*"
                            "minfault \\[[^\n]*\\] => \\[stack\\]@0x[0-9a-f]+ \\(d.\\).*exit_group\\("));
  const std::string text = lines("sonde trace -e syscalls:sys_enter_fsync --filter 'fd == 22' ./job");
  EXPECT_EQ(count_lines(text, ""), 1U) << text;
  EXPECT_THAT(lines("sonde trace --libtraceevent_print -e sched:sched_process_exec ./job deep"),
              HasSubstr("sched:sched_process_exec(filename=./job pid="));
  EXPECT_THAT(lines("sonde trace -F min record -o faults.data ./job deep; sonde trace -s -i faults.data"),
              AllOf(HasSubstr(" minfaults"), HasSubstr("openat")));
}

TEST_F(LiveTracing, ShowsTrueStacks) {
  const char* stack =
      "/missing/deep[^\n]*\n( [^\n]*\n){1,4} innermost \\(~/job\\)\n middle \\(~/job\\)\n main \\(~/job\\)\n";
  EXPECT_THAT(lines("sonde trace -e openat --call-graph dwarf ./job deep"), ContainsRegex(stack));
  EXPECT_THAT(lines("sonde trace record -g -e openat -o g.data ./job deep; sonde trace -e openat -i g.data"),
              ContainsRegex(stack));
  EXPECT_EQ(count_lines(lines("sonde trace -e exit_group --max-stack 2 ./job deep"), ""), 3U);
}

TEST_F(LiveTracing, AttachesToAProcessAndEndsWithIt) {
  for (const char* option : {"-p", "-t"}) {
    const std::string text = lines(fmt::format(R"(rm -f ready stop calls
      ./job until-stopped & job=$!
      until [ -e ready ]; do sleep 0.01; done
      sonde trace {} $job -e lseek,openat -o calls & tracer=$!
      until grep -qs lseek calls || ! kill -0 $tracer; do sleep 0.01; done
      touch stop; wait $tracer; echo status $?; cat calls)",
                                               option));
    EXPECT_THAT(text, AllOf(HasSubstr("status 0"), HasSubstr("lseek(fd: 23<~/held>, offset: 7, whence: SET) = 7"),
                            HasSubstr("filename: \"stop\"")));
  }
}

TEST_F(LiveTracing, StopsAfterEnoughEvents) {
  const std::string text = lines("sonde trace --max-events 3 -e lseek ./job until-stopped; echo status $?");
  EXPECT_EQ(count_lines(text, "lseek("), 3U);
  EXPECT_THAT(text, HasSubstr("status 0"));
}

TEST_F(LiveTracing, ReportsLostEvents) {
  const std::string text = lines("sonde trace -m 4 -e getuid ./job flood");
  EXPECT_THAT(text, AllOf(ContainsRegex("LOST [0-9]+ events!"), ContainsRegex("lost [0-9]+ events")));
  EXPECT_THAT(lines("sonde trace -s -m 4 -e getuid ./job flood"), ContainsRegex("lost [0-9]+ events"));
}

TEST_F(LiveTracing, SaysWhyPathsAreMissingWithoutBpf) {
  EXPECT_THAT(lines("./job without-bpf sonde trace -e openat ./job deep"),
              AllOf(HasSubstr("will show as pointers"), HasSubstr("CAP_BPF"), HasSubstr("= -1 ENOENT")));
}

TEST_F(LiveTracing, DecodesTheTracepointsOfCallsAsItDoesCalls) {
  const std::string text =
      lines("sonde trace -e syscalls:sys_enter_openat,syscalls:sys_enter_write,syscalls:sys_enter_close ./job");
  EXPECT_THAT(text, AllOf(HasSubstr("syscalls:sys_enter_openat(dfd: CWD, filename: "),
                          HasSubstr("flags: WRONLY|CREAT|CLOEXEC, mode: 0640)\n"),
                          HasSubstr("syscalls:sys_enter_write(fd: 20<~/folder/made>, "),
                          HasSubstr("syscalls:sys_enter_close(fd: 20<~/folder/made>)\n"), Not(HasSubstr(" = "))));
}

TEST_F(LiveTracing, ChoosesLinesByTimeSwitchAndDepth) {
  EXPECT_THAT(lines("sonde trace --show-cpu -e exit_group true"), ContainsRegex("^ 0.000 \\[[0-9]{3}\\] \\("));
  EXPECT_EQ(lines("sonde trace -D 100000 true"), "");
  EXPECT_THAT(lines("sonde trace -D 1 -e exit_group --max-events 1 sh -c 'while sleep 0.01; do :; done'"),
              HasSubstr("exit_group("));
  EXPECT_EQ(lines("sonde trace --min-stack 500 -e exit_group true"), "");
  EXPECT_THAT(lines("sonde trace --min-stack 2 -e exit_group true"), HasSubstr("exit_group("));
  EXPECT_THAT(
      lines("sonde trace -e 'mkdir*,exit_group,syscalls:sys_enter_fsync' --switch-on syscalls:sys_enter_fsync ./job"),
      AllOf(HasSubstr("exit_group("), Not(HasSubstr("mkdir"))));
}

TEST_F(LiveTracing, AddsRuntimeAndCgroupsToTheSummary) {
  EXPECT_THAT(lines("sonde trace -s --sched sleep 0.01"), ContainsRegex(" events, 100.0%, [0-9.]+ msec\n"));
  EXPECT_THAT(lines("sonde trace -s --summary-mode cgroup true"), ContainsRegex("\n cgroup [^ ]+, [0-9]+ events\n"));
}

}  // namespace
}  // namespace sonde::testing
