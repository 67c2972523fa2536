#include <gmock/gmock.h>

#include "runtimes/ruby/hidden_symbols.h"
#include "support/abilities.h"
#include "support/script_stacks.h"

#ifdef __x86_64__  // Ruby is read on no other machine.
namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Ruby : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!may_use_bpf()) GTEST_SKIP() << "needs the right to use BPF";
  }

  Sandbox sandbox;
};

TEST_F(Ruby, NoStackIsTornWhileTwoChainsAlternate) {
  for (const char* options : {"-g", "--pause -F 499"}) {
    record_running(sandbox, "/usr/bin/ruby $PROGRAMS/runtimes/alternate.rb 100", options);
    const Alternation found = check_alternation(printed_stacks(sandbox), "[ruby]");
    EXPECT_THAT(found.impossible, IsEmpty()) << options;
    EXPECT_GT(found.at_full_depth, found.samples / 2) << options;
    EXPECT_GE(found.whole, found.samples * 0.99) << options;
  }
}

TEST_F(Ruby, StacksLeadThroughTheCodeOfItsJit) {
  record_running(sandbox, "/usr/bin/ruby --yjit --yjit-exec-mem-size=8 $PROGRAMS/runtimes/alternate.rb 100");
  const std::vector<PrintedStack> stacks = printed_stacks(sandbox);
  const auto is_in_jit = [](const PrintedStack& stack) { return stack.back().dso.starts_with("perf-"); };
  EXPECT_GT(std::ranges::count_if(stacks, is_in_jit), stacks.size() / 10);
  // In 3.1 the JIT links a frame before it fills it in, so a few stacks end with an earlier call's frame.
  const Alternation found = check_alternation(stacks, "[ruby]");
  EXPECT_GT(found.at_full_depth, found.samples / 2);
  EXPECT_GT(found.whole, found.samples * 0.9);
}

TEST_F(Ruby, FramesStandInTheirPlacesAmongNativeOnes) {
  record_running(sandbox, "/usr/bin/ruby $PROGRAMS/runtimes/shapes.rb 100", "-g", 2);
  std::vector<std::string> paths, hot_lines;
  for (const PrintedStack& stack : printed_stacks(sandbox)) {
    std::string path;
    for (const PrintedFrame& frame : stack) {
      if (frame.dso == "[ruby]" || frame.name == "[truncated]" || frame.name == "rb_ary_sort" ||
          frame.name == "deflate")
        path += frame.name + ";";
      if (frame.name == "Object#spin") hot_lines.push_back(frame.line);
    }
    paths.push_back(path);
  }
  const std::string main = "<main> (shapes.rb);Object#main;";
  for (const char* caller : {"Shop::Priced#price", "Shop::Größe#defined", "Shop::Größe#matches",
                             "Shop::Größe#iterates;Hash#each_pair;block in Shop::Größe#iterates",
                             "Shop::Größe#rescues;rescue in Shop::Größe#rescues", "Object#in_child",
                             "Array#sort;rb_ary_sort;Shop::Größe#<=>"})
    EXPECT_THAT(paths, Contains(main + caller + ";Object#spin;"));
  EXPECT_THAT(paths, Contains(main + "Shop::Größe.packs;Zlib::Deflate.deflate;deflate;"));
  EXPECT_THAT(paths, Contains("block in Object#main;Object#in_thread;Object#spin;"));
  EXPECT_THAT(paths, Contains("block in Object#main;Object#in_fiber;Object#spin;"));
  EXPECT_GT(std::ranges::count(hot_lines, "shapes.rb:6"), hot_lines.size() / 2);
}

// Ruby indexes the lines of a method's start in one way, and those of the rest in another.
TEST_F(Ruby, LinesAreRightFarIntoALongMethod) {
  std::string program = "def busy\n  puts 'ready'\n  $stdout.flush\n  loop {}\nend\ndef long(n)\n";
  for (int line = 7; line < 500; ++line) program += "  n += 1\n";
  sandbox.write("long.rb", program + "  busy\n  n += 1\nend\nlong(0)\n");
  record_running(sandbox, "/usr/bin/ruby long.rb", "-g", 0.5);
  std::vector<std::string> lines;
  const std::vector<PrintedStack> stacks = printed_stacks(sandbox);
  for (const PrintedFrame& frame : stacks.back()) lines.push_back(frame.name + " " + frame.line);
  EXPECT_THAT(lines, AllOf(Contains("Object#long long.rb:500"), Contains("<main> (long.rb) long.rb:503")));
}

TEST_F(Ruby, AWaitHasItsFramesAlsoIfItBeganBeforeTheRecording) {
  sandbox.write("sleeper.rb", R"(def dozes = sleep(100)
def naps = sleep(0.01)
dozer = Thread.new { dozes }
naps until dozer.stop?
puts "ready"
$stdout.flush
naps while true
)");
  record_running(sandbox, "/usr/bin/ruby sleeper.rb", "--off-cpu", 0.5);
  const std::string folded = sandbox.must("sonde export --format folded -o -");
  EXPECT_THAT(folded, HasSubstr(";Object#dozes;Kernel#sleep;"));
  EXPECT_THAT(folded, HasSubstr(";<main> (sleeper.rb);Object#naps;Kernel#sleep;"));
}

TEST_F(Ruby, AnUnknownVersionHasNativeFramesAndIsNamed) {
  sandbox.must(R"sh(cp -L "$(ldd /usr/bin/ruby | awk '/libruby/ { print $3 }')" .)sh");
  sandbox.write("change-version", R"(library=$(echo libruby*)
    symbol=0x$(nm -D $library | awk '$3 == "ruby_api_version" { print $1 }')
    read -r address offset < <(objdump -h $library | awk '$2 == ".rodata" { print "0x" $4, "0x" $6 }')
    printf '\x63' | dd of=$library bs=1 seek=$((symbol - address + offset + 4)) conv=notrunc status=none)");
  // Ruby checks its own version as it starts.
  sandbox.write("changed.rb", "system 'bash change-version'; puts 'ready'; $stdout.flush; loop {}");
  EXPECT_THAT(record_running(sandbox, "env LD_LIBRARY_PATH=$PWD /usr/bin/ruby changed.rb", "-g", 0.5),
              HasSubstr("Ruby has only native frames: version 3.99"));
  EXPECT_THAT(sandbox.must("sonde script"), AllOf(HasSubstr("ruby_run_node"), Not(HasSubstr("[ruby]"))));
}

TEST_F(Ruby, PausingNeedsNoPrivileges) {
  sandbox.must(R"(setpriv --bounding-set=-all --inh-caps=-all \
    sonde record --pause -- /usr/bin/ruby $PROGRAMS/runtimes/alternate.rb 100 30)");
  EXPECT_GT(check_alternation(printed_stacks(sandbox), "[ruby]").at_full_depth, 5);
}

TEST(RubyHiddenSymbols, AreFoundInTheCodeOfAStrippedLibrary) {
  const Sandbox sandbox;
  sandbox.write("vm.c", R"(#define HIDDEN __attribute__((visibility("hidden"), noipa))
extern long other_variable;
__attribute__((visibility("hidden"))) long* ruby_current_vm_ptr;
HIDDEN void push_frame(void) {}
HIDDEN long rb_vm_exec(long code) { return code * 3; }
void ruby_vm_at_exit(void) { *ruby_current_vm_ptr = other_variable; }
long rb_iseq_eval(long code) {
  push_frame();
  if (!other_variable) __builtin_abort();
  return rb_vm_exec(code);
}
)");
  // Only a jump to another section is a long one, as Ruby's is.
  sandbox.must("gcc -O2 -fPIC -ffunction-sections -shared vm.c -o named.so; strip named.so -o stripped.so");
  const runtimes::RuntimeBinary named(image::ElfFile::open(sandbox.path("named.so")).value());
  const runtimes::RuntimeBinary stripped(image::ElfFile::open(sandbox.path("stripped.so")).value());
  ASSERT_FALSE(stripped.find("rb_vm_exec"));

  EXPECT_EQ(runtimes::ruby::find_vm_pointer(stripped), named.find("ruby_current_vm_ptr").value().start);
  EXPECT_EQ(runtimes::ruby::find_evaluator(stripped).value().start, named.find("rb_vm_exec").value().start);
}

}  // namespace
}  // namespace sonde::testing
#endif
