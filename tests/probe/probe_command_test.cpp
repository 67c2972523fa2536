// On real programs. Probes that are added have a group of the test's own, and are put only in what it built.
#include <unistd.h>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/sandbox.h"

namespace sonde::probe {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class ProbeCommand : public ::testing::Test {
 protected:
  void build(std::string_view compiler) const {
    sandbox.must(fmt::format("cp $PROGRAMS/probed.c . && {} probed.c -o app", compiler));
  }
  std::string probe(std::string_view words) const {
    return sandbox.must(fmt::format("sonde probe -x ./app {}", words));
  }
  std::string refusal(std::string_view words) const {
    const auto outcome = sandbox.run(fmt::format("sonde probe -x ./app {}", words));
    EXPECT_NE(outcome.status, 0) << words;
    return outcome.err;
  }

  testing::Sandbox sandbox;
};

TEST_F(ProbeCommand, ListsTheSameWhateverMadeTheDebugInfo) {
  for (const char* compiler :
       {"gcc -g -O0", "gcc -gdwarf-4 -O2", "gcc -g -O2 -flto", "gcc -g -O1 -gsplit-dwarf", "gcc -g -O2 -gz"}) {
    SCOPED_TRACE(compiler);
    build(compiler);
    EXPECT_EQ(probe("-L ship:1+2"),
              fmt::format("<ship@{}:1>\n      1    int cost = twice(count);\n           // No code here.\n",
                          sandbox.path("probed.c")));
    EXPECT_THAT(probe("-L twice"), AllOf(HasSubstr("      1    total += amount;\n"), ::testing::EndsWith("  }\n"),
                                         Not(HasSubstr("scaled"))));
    EXPECT_THAT(probe("-V ship:4"),
                AllOf(HasSubstr("\t\tint\tcost\n"), HasSubstr("\t\tstruct order*\torder\n"), Not(HasSubstr("total"))));
    EXPECT_EQ(probe("-D twice | wc -l"), "2\n");
  }
}

TEST_F(ProbeCommand, FindsEveryKindOfPlace) {
  build("gcc -g -O2");
  const auto address = [&](std::string_view place) { return probe(fmt::format("-D '{}' | cut -d' ' -f2", place)); };
  const std::string line = sandbox.must("grep -n 'total = order' probed.c | cut -d: -f1 | tr -d '\\n'");
  for (const std::string& place : {"probed.c:" + line, std::string("ship@probed.c:4"), std::string("ship;total=*"),
                                   std::string("probed.c;total=order*")}) {
    EXPECT_EQ(address(place), address("ship:4")) << place;
  }
  EXPECT_EQ(address("sh?p"), address("ship"));
  EXPECT_THAT(sandbox.must("nm app"), HasSubstr("scaled."));
  EXPECT_THAT(probe("-D scaled%return"), ::testing::StartsWith("p:probe_app/scaled__return "));
  EXPECT_EQ(probe("-F 's* & !sc*'"), "ship\n");
  EXPECT_EQ(probe("-V ship --externs --filter 'tot*'"), "Available variables at ship\n\t@<ship+0>\n\t\tint\ttotal\n");
  EXPECT_THAT(probe("--range -V ship"),
              AllOf(HasSubstr("[INV]\tint\tcost\t@<ship+["), HasSubstr("[VAL]\tint\tcount\t@<ship+[0-")));
  sandbox.must("mkdir moved; mv probed.c moved");
  EXPECT_THAT(refusal("-L ship"), HasSubstr("with -s"));
  EXPECT_THAT(probe("-s moved -L ship"), HasSubstr("<ship@moved/probed.c:0>"));
}

TEST_F(ProbeCommand, SaysWhyAndWhatToDo) {
  build("gcc -g -O2");
  for (const auto& [words, message] :
       std::vector<std::pair<std::string, std::string>>{{"-D ship:2", "try ship:3 or ship:1"},
                                                        {"-D 'ship cost'", "'cost' is available at ship:"},
                                                        {"-D shp", "did you mean 'ship'"},
                                                        {"-D ship+9999", "bytes long"},
                                                        {"-D main+1", "middle of an instruction"},
                                                        {"-D twice%return", "inlined everywhere"},
                                                        {"-D twice --no-inlines", "leave out --no-inlines"},
                                                        {"-D twice --max-probes 1", "--max-probes 2"},
                                                        {"-D 'ship order.id'", "write order->id"},
                                                        {"-D 'ship order->nxt'", "did you mean 'next'"},
                                                        {"-D 'ship count:string'", "pointer to char"},
                                                        {"-D %shop:lost", "%sdt_shop:shipped"},
                                                        {"-D ship -L ship", "cannot be used together"},
                                                        {"--bootconfig -D ship", "only probes in the kernel"}}) {
    EXPECT_THAT(refusal(words), HasSubstr(message));
  }
  sandbox.must("strip -g app");
  EXPECT_THAT(probe("-D 'ship %di total'"), ContainsRegex("probe_app/ship .* %di total=@\\+0x[0-9a-f]+:x32"));
  EXPECT_THAT(refusal("-D 'ship count'"), HasSubstr("build it with -g"));
}

TEST_F(ProbeCommand, TakesCxxNames) {
  sandbox.write("app.cpp", R"(namespace geo {
    struct Base { int id; };
    struct Box : Base { long side; long area(int n) const { return side * n; } long area(double) const { return 1; } };
    template <typename T> T bigger(T a, T b) { return a > b ? a : b; }
    static int hidden(const Box& box) { return box.id; }
    }
    int main() { geo::Box b{}; return b.area(1) + b.area(1.0) + geo::bigger(1, 2) + geo::bigger(1L, 2L) + hidden(b); })");
  sandbox.must("g++ -g app.cpp -o app");
  EXPECT_THAT(refusal("-D area"), HasSubstr("'geo::Box::area(double) const', 'geo::Box::area(int) const'"));
  EXPECT_THAT(probe("-D 'Box::area(int) side this->id'"),
              ContainsRegex("/Box_area .* side=\\+8\\(.*:s64 id=\\+0\\(.*:s32\n$"));
  EXPECT_THAT(probe("-D 'hidden box.side'"), HasSubstr(" side=+8("));
  EXPECT_EQ(probe("-D bigger | wc -l"), "2\n");
  EXPECT_EQ(probe("-D 'geo::bigger<long>' | wc -l"), "1\n");
  EXPECT_THAT(probe("-F"), HasSubstr("geo::Box::area\n"));
  EXPECT_THAT(probe("-F --no-demangle"), HasSubstr("_ZNK3geo3Box4areaEi\n"));
}

TEST_F(ProbeCommand, ReadsAnotherMachinesProgram) {
  if (!testing::is_installed("aarch64-linux-gnu-gcc")) GTEST_SKIP() << "needs a compiler for arm64";
  sandbox.must("mkdir sys; cp $(find /usr/include -path '*sys/sdt*.h') sys");
  build("aarch64-linux-gnu-gcc -I. -g -O2");
  EXPECT_THAT(probe("-D 'ship count order->id'"), HasSubstr(" count=%x1:s32 id=+0(%x0):s64\n"));
  EXPECT_THAT(probe("-D %shipped"), ContainsRegex("arg1=%x[0-9]+:s32 arg2=[^ ]*%x[0-9]+\\)?:s64"));
}

TEST_F(ProbeCommand, PlacesProbesInAKernelAndAModuleThatDoNotRun) {
  sandbox.write("unit.c", R"(int level; __attribute__((section(".text.other"))) int other(void) { return 1; }
                             int tune(int amount) { return level += amount; })");
  sandbox.must(
      "gcc -g -O2 -c unit.c -o my-unit.ko; gcc -g -O2 -nostdlib -static -Wl,--build-id,-etune unit.c -o vmlinux");
  EXPECT_EQ(sandbox.must("sonde probe -m ./my-unit.ko --bootconfig -D 'tune%return $retval'"),
            "ftrace.event.kprobes.tune__return.probe = 'my_unit:tune+0%return $retval'\n");
  EXPECT_THAT(sandbox.must("sonde probe -m ./my-unit.ko -D 'tune amount level' -D other"),
              ContainsRegex("^p:probe/tune my_unit:tune\\+0 amount=%[a-z0-9]+:s32 level=@level\\+0:s32\np:probe/other "
                            "my_unit:other\\+0\n$"));
  EXPECT_THAT(sandbox.must("sonde probe -k vmlinux -D 'tune level'"),
              HasSubstr("p:probe/tune tune+0 level=@level+0:s32"));
  EXPECT_THAT(sandbox.run("sonde probe -n -k vmlinux tune").err, HasSubstr("not the build that runs"));
}

TEST_F(ProbeCommand, TakesKernelParametersFromBtf) {
  if (::access("/sys/kernel/btf/vmlinux", R_OK) != 0) GTEST_SKIP() << "this kernel has no BTF";
  EXPECT_THAT(sandbox.must("sonde probe -D 'vfs_read count file->f_inode->i_ino'"),
              ContainsRegex("count=%(dx|x2):x64 i_ino=\\+[0-9]+\\(\\+[0-9]+\\(%(di|x0)\\)\\):x64"));
}

TEST_F(ProbeCommand, FetchesDebugInfoAndSourceFromAServer) {
  if (sandbox.run("unshare -rn ip link set lo up").status != 0) GTEST_SKIP() << "cannot make a network namespace";
  build("gcc -g");
  sandbox.write("inside.sh", R"(
    mkdir served; cp app served; strip app
    ip link set lo up
    debuginfod -F -d :memory: -p 8002 served >server.log 2>&1 & trap "kill -KILL $!" EXIT
    unset http_proxy HTTP_PROXY all_proxy ALL_PROXY
    export DEBUGINFOD_URLS=http://127.0.0.1:8002
    for _ in {1..600}; do
      DEBUGINFOD_CACHE_PATH=$(mktemp -d -p .) debuginfod-find source ./app "$PWD/probed.c" >/dev/null 2>&1 && break
      sleep 0.05
    done
    unshare -m bash -c 'mount --bind /dev/null probed.c; sonde probe -x ./app -L ship')");
  EXPECT_THAT(sandbox.must("unshare -rn bash inside.sh"), HasSubstr("      1    int cost = twice(count);"));
}

class LiveProbes : public ProbeCommand {
 protected:
  void SetUp() override {
    if (::access("/sys/kernel/tracing/uprobe_events", W_OK) != 0) GTEST_SKIP() << "may not add uprobes";
  }
  void TearDown() override { sandbox.run(fmt::format("sonde probe -d '{}:*'", group)); }

  // $G is the test's group.
  testing::Outcome run(std::string_view script) const { return sandbox.run(fmt::format("G={}; {}", group, script)); }
  std::string names() const { return run("sonde probe -l \"$G:*\" | sed -E 's/^  [^:]*:([^ ]*).*/\\1/' | xargs").out; }

  std::string group = fmt::format("sonde_test_{}", ::getpid());
};

TEST_F(LiveProbes, DeliverTheProgramsValues) {
  for (const char* compiler : {"gcc -g -O0", "gcc -gdwarf-4 -O2 -no-pie"}) {
    build(compiler);
    const auto outcome = run(R"(sonde probe -x ./app -a $G:twice='twice $params' -a $G:mark=%shipped \
        -a $G:entry='ship count order->next->parcel.weights[1][2] order->parcel.zone order->parcel.label:string total latest.id' \
        -a $G:line='ship:4 cost' -a $G:done='ship%return r=$retval:s32' &&
      sonde record -q -e "$G:*" ./app && sonde script -F trace | cut -d')' -f2; sonde probe -d "$G:*")");
    EXPECT_THAT(outcome.out, AllOf(HasSubstr(" count=3 weights=-6 zone=300 label=\"north\" total=40 id=9\n"),
                                   HasSubstr(" amount=3\n"), HasSubstr(" cost=6\n cost=6\n cost=6\n"),
                                   Not(HasSubstr(" cost=6\n cost=6\n cost=6\n cost")), HasSubstr(" arg1=6 arg2=7\n"),
                                   HasSubstr(" amount=6\n"), HasSubstr(" r=62\n")))
        << compiler << outcome.err;
  }
}

TEST_F(LiveProbes, AreAddedWhollyOrNotAtAllAndRemovedByName) {
  build("gcc -g -O2");
  const auto refused = run("sonde probe -x ./app -a $G:good=twice -a $G:bad='ship %nosuch'");
  EXPECT_THAT(refused.err, AllOf(HasSubstr("'%nosuch'"), HasSubstr("Invalid register name")));
  EXPECT_THAT(run("sonde probe -n -x ./app $G:one=ship").err, HasSubstr("Would add"));
  EXPECT_EQ(names(), "\n");
  EXPECT_EQ(run("sonde probe -q -x ./app $G:one=ship:4 cost").err, "");
  EXPECT_EQ(run("sonde probe -l $G:one").out, fmt::format("  {:20} (on ship:4@{} in {} with cost)\n", group + ":one",
                                                          sandbox.path("probed.c"), sandbox.path("app")));
  EXPECT_THAT(run("sonde probe -x ./app $G:one=main").err, HasSubstr("already exists"));
  EXPECT_THAT(run("sonde probe -vf -x ./app $G:one=main").err, HasSubstr("adding p:"));
  EXPECT_EQ(names(), "one one_1\n");
  EXPECT_EQ(run("sonde probe -d $G:one").status, 0);
  EXPECT_EQ(names(), "one_1\n");
  EXPECT_NE(run("sonde probe -d $G:one").status, 0);
}

}  // namespace
}  // namespace sonde::probe
