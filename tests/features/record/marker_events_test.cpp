// SDT markers as events: in `list`, `probe`, `record`, `stat` and `trace`.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class KnownMarkers : public ::testing::Test, protected Sandbox {
 protected:
  KnownMarkers() { must(R"(cc -O2 -g "$PROGRAMS/marked.c" -o till)"); }
};

TEST_F(KnownMarkers, AreListedFromAProgramOrTheCache) {
  EXPECT_EQ(must("sonde list --raw-dump -x ./till 'sdt_till:*'"), "sdt_till:closed sdt_till:sold ");
  EXPECT_THAT(run("sonde list sdt").err, HasSubstr("-x"));
  must("sonde buildid-cache --add till; sonde list sdt -o listed");
  EXPECT_THAT(must("cat listed"), ContainsRegex("  sdt_till:sold +\\[SDT event\\]\n"));
  EXPECT_THAT(must("sonde probe --cache -l"), HasSubstr("):\nsdt_till:closed=closed\nsdt_till:sold=sold\n"));

  must(R"(cc -O0 "$PROGRAMS/marked.c" -o other; sonde buildid-cache --add other)");
  EXPECT_THAT(must("sonde list sdt"), ContainsRegex("sdt_till:sold@/[^ ]*/other\\([0-9a-f]{12}\\)"));
  EXPECT_THAT(must(R"sh(sonde probe -D "$(sonde list sdt | grep -o 'sdt_till:closed@[^ ]*/other[^ ]*')")sh"),
              AllOf(HasSubstr("/other:0x"), Not(HasSubstr("/till:0x"))));
}

TEST_F(KnownMarkers, NeedNoFileOnceTheyAreCached) {
  EXPECT_THAT(run("sonde probe -D %till:sold").err, HasSubstr("buildid-cache --add"));
  must("sonde buildid-cache --add till");
  // Both places are one event, though their prices differ in type.
  EXPECT_EQ(must("sonde probe -D sdt_till:sold | grep -c '^p:sdt_till/sold .*(0x.*arg2=.*:s64$'"), "2\n");
  EXPECT_THAT(run("sonde probe -D sdt_till:sald").err, HasSubstr("did you mean 'sdt_till:sold'"));
  EXPECT_THAT(must("sonde probe -D '%sold item=arg1:string arg2:x'"),
              ContainsRegex(" item=\\+0\\(%[a-z0-9]+\\):string arg2=[^ ]*:x64\n"));
  EXPECT_THAT(run("sonde probe -D '%sold arg3'").err, HasSubstr("the marker has 2 arguments"));
}

class MarkerEvents : public KnownMarkers {
 protected:
  void SetUp() override {
    if (!may_use_tracepoints() || !may_add_uprobes()) GTEST_SKIP() << "this needs tracefs and uprobes";
  }
  void TearDown() override {
    EXPECT_THAT(run("cat /sys/kernel/tracing/uprobe_events").out, Not(HasSubstr(path("till"))));
  }
};

TEST_F(MarkerEvents, AreRecordedWithoutAProbeAndRaiseTheirSemaphore) {
  EXPECT_EQ(must("sonde record -e sdt_till:sold --filter 'arg2 <= 0' -e sdt_till:closed -o perf.data ./till"),
            "listened: 1\n");
  for (const char* reader : {"sonde", "perf"}) {
    EXPECT_THAT(must(fmt::format("{} script -i perf.data -F event,trace", reader)),
                ::testing::MatchesRegex(
                    " *sdt_till:sold: [^\n]* arg2=-5\n *sdt_till:sold: [^\n]* arg2=0\nsdt_till:closed: [^\n]*\n"));
  }
  EXPECT_EQ(must("./till"), "listened: 0\n");
  EXPECT_THAT(run("sonde record -e sdt_till:sald -o perf.data ./till").err, HasSubstr("did you mean 'sdt_till:sold'"));
}

TEST_F(MarkerEvents, AreCountedAndTraced) {
  EXPECT_THAT(run("sonde stat -x, -e 'sdt_till:*' ./till").err,
              AllOf(HasSubstr("3,,sdt_till:sold,"), HasSubstr("1,,sdt_till:closed,")));
  EXPECT_THAT(run("sonde trace -e sdt_till:sold ./till").err, ContainsRegex("sdt_till:sold\\([^\n]*arg2: -5\\)"));
}

TEST_F(MarkerEvents, AreFoundInARunningProcessAndInAScriptsInterpreter) {
  must(R"(./till go >out & until [ /proc/$!/exe -ef till ]; do sleep 0.01; done
    sonde record -e sdt_till:sold -o perf.data -p $! -- sh -c 'touch go; until [ -s out ]; do sleep 0.01; done'; wait)");
  EXPECT_EQ(must("cat out"), "listened: 1\n");
  EXPECT_EQ(must(R"(rm -rf .debug; echo '#!/usr/bin/env till' >job; chmod +x job
    PATH=$PWD:$PATH sonde stat -e sdt_till:sold ./job)"),
            "listened: 1\n");
}

}  // namespace
}  // namespace sonde::testing
