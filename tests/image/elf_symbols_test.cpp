#include <fmt/format.h>

#include "base/lines.h"
#include "support/image_fixture.h"

namespace sonde::image {
namespace {

class ElfSymbolsTest : public testing::ImageFixture {
 protected:
  // The name of an address 8 bytes into 16 bytes of code, with the given directives in front.
  std::string name_chosen_from(std::string_view directives) {
    sandbox.write("a.s", fmt::format(".text\n.globl base\nbase: .zero 8\n.size base, 8\n{}\n.zero 16\n"
                                     ".type next, %function\nnext: .zero 8\n.size next, 8\n",
                                     directives));
    sandbox.must("gcc -shared -nostdlib a.s -o a.so");
    return name_at(*open("a.so"), address_in("a.so", "base") + 16);
  }

  static std::string function(std::string_view name, std::string_view binding = "local", int size = 16) {
    return fmt::format(".{1} {0}\n.type {0}, %function\n.size {0}, {2}\n{0}:\n", name, binding, size);
  }

  // A disassembler shows where each call goes, in the order of the source.
  void expect_named_stubs(const std::string& build) {
    SCOPED_TRACE(build);
    sandbox.write("calls.c", R"(
      void first(void), second(void), taken(void);
      static void plain(void) {}
      __attribute__((visibility("hidden"))) void* pick(void) { return plain; }
      __attribute__((ifunc("pick"), visibility("hidden"))) void chosen(void);
      void* address(void) { return taken; }
      void calls(void) { second(); first(); taken(); chosen(); })");
    const std::string targets = sandbox.must(build + R"( -shared -fPIC -nostdlib calls.c -o calls.so
      llvm-objdump-19 --disassemble-symbols=calls --no-show-raw-insn calls.so | awk '$2 ~ /^(callq|bl)$/ { print $3 }')");
    const ImagePtr image = open("calls.so");
    std::vector<std::string> names;
    for (LineReader lines(targets); const auto line = lines.next();) {
      const LinkAddress stub{parse_hex(*line).value()};
      names.push_back(name_at(*image, stub));
      EXPECT_EQ(name_at(*image, stub + 5), names.back());
    }
    EXPECT_THAT(names, ::testing::ElementsAre("second@plt", "first@plt", "taken@plt",
                                              ::testing::AnyOf("chosen@plt", "pick@plt")));
  }
};

TEST_F(ElfSymbolsTest, PrefersTheAliasThatPerfDoes) {
  EXPECT_EQ(name_chosen_from(function("weak_and_long", "weak") + function("local")), "local");
  EXPECT_EQ(name_chosen_from(function("local_and_long") + function("global", "globl")), "global");
  EXPECT_EQ(name_chosen_from(function("__underscored") + function("plain")), "plain");
  EXPECT_EQ(name_chosen_from(function("short") + function("much_longer")), "much_longer");
  EXPECT_EQ(name_chosen_from(function("f1") + function("f2")), "f1");
  EXPECT_EQ(name_chosen_from(function("typed") + ".globl global_label\nglobal_label:"), "typed");
  EXPECT_EQ(name_chosen_from(function("_Z7abcdefgv") + function("_Z1fPKc")), "_Z1fPKc");  // Longer once demangled.
}

TEST_F(ElfSymbolsTest, ASymbolWithoutASizeReachesToTheNext) {
  EXPECT_EQ(name_chosen_from("label:"), "label");
  EXPECT_EQ(name_chosen_from(function("first_and_long", "local", 0) + function("last", "local", 0)), "last");
  EXPECT_EQ(name_chosen_from(function("ends_early", "local", 4)), "");
}

TEST_F(ElfSymbolsTest, AFunctionGoesOnAfterOneNestedInIt) {
  EXPECT_EQ(name_chosen_from(function("outer", "local", 18) + ".zero 2\n" + function("inner", "local", 2)), "outer");
}

TEST_F(ElfSymbolsTest, NamesPltStubsOfEachLinkerOnX86) {
  for (const char* linker : {"bfd", "gold", "lld", "mold"}) {
    expect_named_stubs(fmt::format("clang-19 --target=x86_64-linux-gnu -fuse-ld={}", linker));
  }
  for (const char* flags : {"bfd -Wl,-z,ibtplt", "bfd -Wl,-z,now", "lld", "mold -Wl,-z,now"}) {
    expect_named_stubs(fmt::format("clang-19 --target=x86_64-linux-gnu -fcf-protection -fuse-ld={}", flags));
  }
}

TEST_F(ElfSymbolsTest, NamesPltStubsOnArm64) {
  for (const char* flags : {"lld", "mold", "lld -mbranch-protection=standard -Wl,-z,pac-plt"}) {
    expect_named_stubs(fmt::format("clang-19 --target=aarch64-linux-gnu -fuse-ld={}", flags));
  }
}

TEST_F(ElfSymbolsTest, ReadsFilesOfOtherMachines) {
  sandbox.write("f.c", "void first(void) {} void second(void) {}");
  for (const char* target : {"powerpc-linux-gnu", "i386-linux-gnu", "aarch64_be-linux-gnu"}) {
    sandbox.must(fmt::format("clang-19 --target={} -g -gz -fuse-ld=lld -shared -fPIC -nostdlib f.c -o f.so", target));
    const ImagePtr image = open("f.so");
    const LinkAddress second = address_in("f.so", "second");
    EXPECT_EQ(name_at(*image, second + 1), "second") << target;
    EXPECT_THAT(image->source_frames(second),
                ::testing::ElementsAre(::testing::Field(&SourceFrame::function, "second")));
  }
}

TEST_F(ElfSymbolsTest, AStrippedFunctionStillHasBounds) {
  sandbox.write("f.c", "static int hidden(int x) { return x * 3; } int main(int n) { return hidden(n); }");
  sandbox.must("gcc -w f.c -o full; strip full -o stripped");
  const ImagePtr image = open("stripped");
  const LinkAddress hidden = address_in("full", "hidden");
  EXPECT_TRUE(image->is_stripped());
  EXPECT_EQ(name_at(*image, hidden + 4), "");
  EXPECT_EQ(image->unnamed_function_at(hidden + 4).value().start, hidden);
}

}  // namespace
}  // namespace sonde::image
