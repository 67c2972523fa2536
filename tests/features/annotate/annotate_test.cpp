// `annotate`, and the fields of `script` that show code, on made-up samples in a real library.
#include "support/recording_builder.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view shelf_source = R"(#include <cstdio>
static inline __attribute__((always_inline)) void spin(long turns) {
  asm volatile("1: imul %%rax,%%rax; dec %0; jnz 1b"
               : "+D"(turns) : : "rax");
}
namespace shop {
struct Shelf { void search(long turns); };
struct Till { int search(int); };
void Shelf::search(long turns) {
  spin(turns);
  puts("done");
}
int Till::search(int n) { return n + 1; }
}
)";

class AnnotatedLibrary : public ::testing::Test, protected Sandbox {
 protected:
  static constexpr uint64_t base = 0x7f0000000000;

  void SetUp() override {
    if (must("uname -m") != "x86_64\n") GTEST_SKIP() << "the library is written for x86-64";
    write("shelf.cc", shelf_source);
    must("c++ -O2 -g -shared -fPIC shelf.cc -o libshelf.so");
    loop_ = base + parse_hex(must("objdump -d libshelf.so | awk '/imul/ {printf $1}' | tr -d :")).value();
    step_ = loop_ + 4;
    jump_ = step_ + 3;
    RecordingBuilder builder = mapped({timer_event()});
    for (const uint64_t address : {loop_, step_, step_, step_}) builder.sample(5, 7, {address});
    builder.sample(6, 7, {address_of("_ZN4shop4Till6searchEi")}).write(path("perf.data"));
  }

  uint64_t address_of(std::string_view symbol) const {
    return base + parse_hex(must(fmt::format("nm libshelf.so | awk '$3 == \"{}\" {{printf $1}}'", symbol))).value();
  }
  RecordingBuilder mapped(std::vector<perfdata::Event> events) const {
    RecordingBuilder builder(std::move(events));
    builder.exec(1, 7, "shop").map(2, 7, base, 0x4000, path("libshelf.so"));
    return builder;
  }
  std::string listing(std::string_view options) const { return must(fmt::format("sonde annotate {}", options)); }

  uint64_t loop_ = 0, step_ = 0, jump_ = 0;
};

TEST_F(AnnotatedLibrary, ShowsSharesSourceInlinesAndTargets) {
  const std::string text = listing("--stdio -s Shelf::search");
  EXPECT_THAT(text, ContainsRegex(" 25.00 : +[0-9a-f]+: +imul +%rax,%rax\n +75.00 : +[0-9a-f]+: +dec +%rdi"));
  EXPECT_THAT(text, HasSubstr("// inlined spin, called at shelf.cc:10"));
  EXPECT_THAT(text, HasSubstr("11   puts(\"done\");"));
  EXPECT_THAT(text, HasSubstr("<puts@plt>"));
  EXPECT_THAT(text, Not(HasSubstr("Till")));
}

TEST_F(AnnotatedLibrary, FollowsItsOptions) {
  const auto shelf = [&](std::string_view options) { return listing(fmt::format("Shelf::search {}", options)); };
  EXPECT_THAT(shelf("--stdio2"), ContainsRegex("↑ jne +[0-9a-f]+\n"));
  EXPECT_THAT(shelf("-M intel"), ContainsRegex("imul +rax,rax"));
  EXPECT_THAT(shelf("-n --asm-raw"), ContainsRegex(" 3 : +[0-9a-f]+: +48 ff cf +dec"));
  EXPECT_THAT(shelf("--percent-type global-hits"), ContainsRegex("60.00 :.*dec"));
  EXPECT_THAT(shelf("--show-total-period"), HasSubstr("Period"));
  EXPECT_THAT(shelf("-l"), HasSubstr("100.00 shelf.cc:3\n"));
  EXPECT_THAT(shelf("-l -P"), HasSubstr("100.00 " + path("shelf.cc")));
  EXPECT_THAT(shelf("--no-source"), Not(HasSubstr("done")));
  EXPECT_THAT(listing("--percent-limit 50 -d libshelf.so"), Not(HasSubstr("Till")));
  write(".perfconfig", "[annotate]\n disassembler_style = intel\n hide_src_code = true\n");
  EXPECT_THAT(shelf(""), ::testing::AllOf(ContainsRegex("imul +rax,rax"), Not(HasSubstr("done"))));
}

TEST_F(AnnotatedLibrary, SaysWhatToInstallWithoutLlvm) {
  const Outcome outcome = run("export SONDE_LIBLLVM=absent.so; sonde report --stdio && sonde annotate");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("Shelf::search"));
  EXPECT_THAT(outcome.err, ::testing::AllOf(HasSubstr("absent.so"), HasSubstr("install LLVM")));
}

TEST_F(AnnotatedLibrary, TakesANameAsPeopleWriteIt) {
  const std::string wanted = listing("-s 'shop::Shelf::search(long)'");
  for (const char* name : {"_ZN4shop5Shelf6searchEl", "shop::Shelf::search", "'shelf::search( long )'"})
    EXPECT_EQ(listing(fmt::format("-s {}", name)), wanted) << name;

  const Outcome ambiguous = run("sonde annotate -s search");
  EXPECT_EQ(ambiguous.status, 1);
  EXPECT_THAT(ambiguous.err, ContainsRegex("Shelf::search.*4 samples.*Till::search.*1 sample"));
  EXPECT_THAT(run("sonde annotate -s serach").err, HasSubstr("'search'"));
}

TEST_F(AnnotatedLibrary, GivesEachEventOfAGroupItsColumn) {
  RecordingBuilder builder = mapped({timer_event(), timer_event(0, "other", 2)});
  builder.sample(5, 7, {loop_}).sample(6, 7, {step_}, 1, 1).write(path("perf.data"));
  EXPECT_THAT(listing("--group"), ContainsRegex("100.00 +0.00 :.*imul.*\n +0.00 +100.00 :.*dec"));
}

TEST_F(AnnotatedLibrary, SaysWhatIsWrongWithTheSourceAndStillListsTheCode) {
  const Outcome newer = run("touch -d tomorrow shelf.cc; sonde annotate Shelf::search");
  EXPECT_THAT(newer.err, HasSubstr("newer"));
  EXPECT_THAT(newer.out, HasSubstr("imul"));

  const Outcome missing = run("mkdir -p moved$PWD; mv shelf.cc moved$PWD; sonde annotate Shelf::search");
  EXPECT_EQ(missing.status, 0);
  EXPECT_THAT(missing.err, ::testing::AllOf(HasSubstr("shelf.cc"), HasSubstr("--prefix")));
  EXPECT_THAT(missing.out, HasSubstr("imul"));
  EXPECT_THAT(listing("Shelf::search --prefix moved --prefix-strip 0"), HasSubstr("puts(\"done\")"));
}

TEST_F(AnnotatedLibrary, NamesAFileThatIsGone) {
  const Outcome outcome = run("rm libshelf.so; sonde annotate");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("libshelf.so"));
}

TEST_F(AnnotatedLibrary, ScriptShowsTheSampledInstructionAndItsLineOnce) {
  const std::string text = must("sonde script -S 'shop::Shelf::search(long)' -F insnlen,insn,disasm,srccode");
  const std::string step = " ilen: 3 insn: 48 ff cf\t\tdec    %rdi\n";
  EXPECT_EQ(text, " ilen: 4 insn: 48 0f af c0\t\timul   %rax,%rax\n" +
                      fmt::format("|3        {}", must("sed -n 3p shelf.cc")) + step + step + step);
  EXPECT_THAT(run("rm libshelf.so; sonde script -F insn").err, HasSubstr("cannot show the instructions of"));
}

TEST_F(AnnotatedLibrary, ScriptFollowsBranchesToTheSample) {
  perfdata::Event event = timer_event(perfdata::sample_field::branch_stack);
  event.attr.branch_sample_type = perfdata::branch_kind::any;
  const std::vector<perfdata::Branch> branches{{.from = jump_, .to = loop_, .mispredicted = 1, .cycles = 2},
                                               {.from = jump_, .to = loop_, .predicted = 1}};
  perfdata::Sample sample{{.pid = 7, .tid = 7, .time = 3}};
  sample.ip = step_;
  sample.misc = static_cast<uint16_t>(perfdata::CpuMode::user);
  sample.branches = perfdata::Packed(branches);
  mapped({event}).add(sample).write(path("perf.data"));
  EXPECT_EQ(must("sonde script --no-demangle -F brstackinsn"),
            fmt::format("\n\t_ZN4shop5Shelf6searchEl+{3}:\n"
                        "\t{2:016x}\tinsn: 75 f7                   \t# PRED\n"
                        "\t{0:016x}\tinsn: 48 0f af c0 \n"
                        "\t{1:016x}\tinsn: 48 ff cf \n"
                        "\t{2:016x}\tinsn: 75 f7                   \t# MISPRED 2 cycles [2] 1.50 IPC\n"
                        "\t{0:016x}\tinsn: 48 0f af c0 \n"
                        "\t{1:016x}\tinsn: 48 ff cf \n\n",
                        loop_, step_, jump_, jump_ - address_of("_ZN4shop5Shelf6searchEl")));
}

TEST_F(AnnotatedLibrary, BranchesGiveTheCountsAndTheInstructionsPerCycleOfABlock) {
  perfdata::Event event = timer_event(perfdata::sample_field::branch_stack);
  event.attr.branch_sample_type = perfdata::branch_kind::any | perfdata::branch_kind::counters;
  const std::vector<perfdata::Branch> branches{{.from = jump_, .to = loop_, .cycles = 2}, {.from = jump_, .to = loop_}};
  const std::vector<uint64_t> counters{0b0110, 0};
  perfdata::Sample sample{{.pid = 7, .tid = 7, .time = 3}};
  sample.ip = step_;
  sample.misc = static_cast<uint16_t>(perfdata::CpuMode::user);
  sample.branches = perfdata::Packed(branches);
  sample.branch_counters = perfdata::Packed(counters);
  mapped({event}).add(sample).write(path("perf.data"));
  EXPECT_THAT(must("sonde script -F brstackinsn,brcntr"), ::testing::HasSubstr("br_cntr: AA B \t# 2 cycles"));
  EXPECT_THAT(must("sonde report -b -q -s symbol_to,ipc_lbr"), ::testing::HasSubstr(" 1.50"));
}

}  // namespace
}  // namespace sonde::testing
