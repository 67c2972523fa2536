// llvm-symbolizer shares no code with libdw or with us, so it is the judge of inline chains and lines.
#include <filesystem>
#include <random>

#include <fmt/format.h>

#include "base/file.h"
#include "base/lines.h"
#include "base/worker_pool.h"
#include "image/elf/elf_file.h"
#include "support/image_fixture.h"

namespace sonde::image {
namespace {

using ::testing::HasSubstr;

class SourceFramesTest : public testing::ImageFixture {
 protected:
  void compile(std::string_view command) const {
    sandbox.must(fmt::format("cp $PROGRAMS/inline_maze.cpp .\n{} -O2 inline_maze.cpp -o maze", command));
  }

  // Spread over the functions in .text.
  std::vector<LinkAddress> addresses_in(const std::string& name) {
    const auto file = ElfFile::open(sandbox.path(name)).value();
    const Section& text = *file->section(".text");
    const ImagePtr image = open(name);
    std::vector<LinkAddress> addresses;
    for (uint64_t offset = 0; offset < text.size; offset += text.size / 4000 + 1) {
      if (image->symbol_at(text.address + offset)) addresses.push_back(text.address + offset);
    }
    return addresses;
  }

  // The real function is named from the symbol table, so only its position is compared.
  static std::string chain_text(std::span<const SourceFrame> frames) {
    std::string text;
    for (const SourceFrame& frame : frames) {
      if (&frame != &frames.back()) text += frame.function;
      if (frame.line != 0) {
        text += fmt::format(" {}:{}", std::filesystem::path(frame.file).lexically_normal().string(), frame.line);
      }
      if (&frame != &frames.back()) text += "\n";
    }
    return text;
  }

  std::vector<std::string> chains_by_llvm(const std::string& name, std::span<const LinkAddress> addresses) const {
    std::string questions;
    for (const LinkAddress address : addresses) questions += fmt::format("{:#x}\n", raw(address));
    sandbox.write("addresses", questions);
    const std::string answers = sandbox.must("llvm-symbolizer-19 --no-demangle --obj " + name + " <addresses");
    std::vector<std::string> chains;
    std::vector<SourceFrame> frames;
    for (std::string_view rest = answers; !rest.empty();) {
      const std::string_view function = take_until(rest, '\n');
      if (function.empty()) {
        chains.push_back(chain_text(std::exchange(frames, {})));
        continue;
      }
      std::string_view position = take_until(rest, '\n');
      const std::string_view file = take_until(position, ':');
      frames.push_back({function, file, static_cast<uint32_t>(parse_unsigned(take_until(position, ':')).value())});
    }
    return chains;
  }

  // `reference` has the same code, in a form that LLVM reads.
  void expect_agreement(const std::string& name, const std::string& reference) {
    const std::vector<LinkAddress> addresses = addresses_in(reference);
    const std::vector<std::string> expected = chains_by_llvm(reference, addresses);
    ASSERT_EQ(expected.size(), addresses.size());
    const ImagePtr image = open(name);
    std::vector<std::string> found(addresses.size());
    WorkerPool(4).for_each(found.size(),
                           [&](size_t i, size_t) { found[i] = chain_text(image->source_frames(addresses[i])); });
    size_t wrong = 0;
    for (size_t i = 0; i < found.size(); ++i) {
      if (found[i] == expected[i] || ++wrong > 3) continue;
      EXPECT_EQ(found[i], expected[i]) << std::hex << raw(addresses[i]);
    }
    EXPECT_EQ(wrong, 0);
    EXPECT_GT(std::ranges::count_if(found, [](const auto& chain) { return chain.find('\n') != chain.npos; }), 500);
    EXPECT_EQ(said(), "");
  }

  size_t deepest_chain(const std::string& name) {
    const ImagePtr image = open(name);
    size_t deepest = 0;
    for (const LinkAddress at : addresses_in(name)) deepest = std::max(deepest, image->source_frames(at).size());
    return deepest;
  }
};

class CompilerFlagsTest : public SourceFramesTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(CompilerFlagsTest, AgreesWithLlvmSymbolizer) {
  compile(GetParam());
  expect_agreement("maze", "maze");
}

INSTANTIATE_TEST_SUITE_P(SourceFrames, CompilerFlagsTest,
                         ::testing::Values("g++ -gdwarf-2", "g++ -gdwarf-3", "g++ -gdwarf-4 -gz=zlib", "g++ -gdwarf-5",
                                           "g++ -g -gdwarf64", "g++ -g -flto", "g++ -gdwarf-4 -gsplit-dwarf",
                                           "g++ -gdwarf-5 -gsplit-dwarf",
                                           "g++ -g -ffunction-sections -Wl,--gc-sections", "clang++-19 -gdwarf-4",
                                           "clang++-19 -gdwarf-5 -fuse-ld=lld", "clang++-19 -g -gsplit-dwarf",
                                           "clang++-19 -gline-tables-only"));

// What the linker drops is left at address 0, 1 or -1, from where it reaches over the code that stays.
TEST_F(SourceFramesTest, DiscardedFunctionsGiveNoLinesOrInlinesToOthers) {
  std::string source =
      "volatile int spare;\n"
      "static inline __attribute__((always_inline)) void step(int by) { spare += by; }\n"
      "int main(int count, char** words) { for (int i = 0; i < count; ++i) spare ^= i * 7; return spare; }\n"
      "void never_called(void) {\n";
  for (int line = 0; line < 800; ++line) source += fmt::format("step({});\n", line);
  sandbox.write("a.c", source + "}\n");
  for (const char* compiler : {"gcc -gdwarf-4", "gcc -gdwarf-5", "clang-19 -gdwarf-4", "clang-19 -gdwarf-5"}) {
    sandbox.must(fmt::format("{} -O1 -ffunction-sections -fPIE -c a.c", compiler));
    for (const char* linker : {"bfd", "gold", "lld", "mold"}) {
      sandbox.must(fmt::format("gcc -pie -fuse-ld={} -Wl,--gc-sections a.o -o a", linker));
      const ImagePtr image = open("a");
      const Symbol& main = *image->symbol_at(address_in("a", "main"));
      size_t with_line = 0;
      for (uint64_t offset = 0; offset < main.size; ++offset) {
        const std::vector<SourceFrame> frames = image->source_frames(main.start + offset);
        ASSERT_EQ(frames.size(), 1) << compiler << " " << linker;
        ASSERT_THAT(frames[0].line, ::testing::AnyOf(0, 3)) << compiler << " " << linker;
        with_line += frames[0].line == 3;
      }
      EXPECT_GT(with_line, main.size / 2) << compiler << " " << linker;
      EXPECT_THAT(image->source_frames(address_in("a", "_start")), ::testing::IsEmpty()) << compiler << " " << linker;
    }
  }
}

TEST_F(SourceFramesTest, ReadsEachCompressionOfSections) {
  compile("g++ -g");
  for (const char* method : {"zlib-gnu", "zlib-gabi", "zstd"}) {
    sandbox.must(fmt::format("objcopy --compress-debug-sections={} maze packed", method));
    expect_agreement("packed", "maze");
  }
}

TEST_F(SourceFramesTest, FollowsDwzIntoTheSharedFile) {
  compile("g++ -g");
  for (const char* flags : {"", "--dwarf-5"}) {
    sandbox.must(fmt::format("cp maze one; cp maze two; dwz {} -m shared.debug -r one two", flags));
    expect_agreement("one", "maze");
  }
  sandbox.must("cp maze shared.debug");
  EXPECT_GT(deepest_chain("one"), 2);
  EXPECT_THAT(said(), HasSubstr("shared.debug, is missing or of another build"));
}

TEST_F(SourceFramesTest, FindsDwoFilesThatMovedWithTheProgram) {
  compile("g++ -g -gsplit-dwarf");
  sandbox.must("mkdir moved; mv maze *.dwo moved");
  EXPECT_GT(deepest_chain("moved/maze"), 2);
}

TEST_F(SourceFramesTest, KeepsLinesAndSaysSoWhenDwoFilesAreGone) {
  compile("g++ -g -gsplit-dwarf");
  sandbox.must("rm *.dwo");
  EXPECT_EQ(deepest_chain("maze"), 1);
  EXPECT_THAT(said(), HasSubstr("are gone, unreadable"));
}

TEST_F(SourceFramesTest, ReadsADwpPackageAsItsDwoFiles) {
  sandbox.write("other.c", "int other(int x) { return x + 1; }");
  for (const char* compiler : {"clang++-19 -gdwarf-5", "clang++-19 -gdwarf-4 -ffunction-sections", "g++ -gdwarf-4"}) {
    SCOPED_TRACE(compiler);
    sandbox.must(fmt::format(R"(cp $PROGRAMS/inline_maze.cpp .; {0} -O2 -gsplit-dwarf -c -x c++ other.c inline_maze.cpp
      {0} other.o inline_maze.o -o maze; llvm-dwp-19 other.dwo inline_maze.dwo -o maze.dwp; rm *.dwo)",
                             compiler));
    expect_agreement("maze", "maze");
  }
}

TEST_F(SourceFramesTest, AgreesWithLlvmSymbolizerOnRust) {
  if (!testing::is_installed("rustc")) GTEST_SKIP() << "rustc is not installed";
  sandbox.write("a.rs", R"(fn main() { let mut v: Vec<_> = std::env::args().collect(); v.sort(); println!("{v:?}") })");
  sandbox.must("rustc -O -g a.rs -o a");
  expect_agreement("a", "a");
}

TEST_F(SourceFramesTest, AgreesWithLlvmSymbolizerOnGo) {
  if (!testing::is_installed("go")) GTEST_SKIP() << "go is not installed";
  sandbox.write("a.go", "package main\nfunc main() { println(1) }");
  sandbox.must("go build -o a a.go");
  expect_agreement("a", "a");
}

TEST_F(SourceFramesTest, StrippedGoHasTheNamesLinesAndInlinesOfItsOwnTable) {
  if (!testing::is_installed("go")) GTEST_SKIP() << "go is not installed";
  sandbox.write("a.go", "package main\nfunc main() { println(1) }");
  for (const char* mode : {"", "-buildmode=pie -ldflags='-linkmode=external -extldflags=-fuse-ld=lld'"}) {
    SCOPED_TRACE(mode);
    sandbox.must(fmt::format("go build {} -o a a.go; strip a -o stripped", mode));
    const ImagePtr whole = open("a"), stripped = open("stripped");
    size_t compared = 0, inlined = 0, different = 0;
    for (const LinkAddress address : addresses_in("a")) {
      const std::vector<SourceFrame> expected = whole->source_frames(address), found = stripped->source_frames(address);
      if (expected.empty() || !expected.back().file.ends_with(".go")) continue;
      ++compared;
      inlined += found.size() > 1;
      different += chain_text(found) != chain_text(expected) ||
                   !name_at(*whole, address).starts_with(name_at(*stripped, address));
    }
    EXPECT_GT(inlined, 500);
    EXPECT_LT(different, compared / 50);  // Go's DWARF leaves out some of the calls.
    EXPECT_EQ(name_at(*stripped, address_in("a", "main.main")), "main.main");
  }
}

TEST_F(SourceFramesTest, DamageCostsOnlyNames) {
  compile("g++ -g");
  const std::vector<LinkAddress> addresses = addresses_in("maze");
  const std::string whole = read_file(sandbox.path("maze")).value();
  std::mt19937 random(7);
  size_t with_lines = 0;
  constexpr size_t rounds = 150;
  for (size_t round = 0; round < rounds; ++round) {
    std::string damaged = whole;
    // Headers and symbols are at the two ends, and would seldom be hit by chance.
    const size_t reach = round % 3 == 0 ? whole.size() : 3000;
    for (int hits = 0; hits < 20; ++hits) {
      const size_t place = random() % reach;
      damaged[round % 3 == 1 ? place : whole.size() - 1 - place] = static_cast<char>(random());
    }
    if (round % 25 == 0) damaged.resize(random() % damaged.size());
    const auto image = try_open(sandbox.write("damaged", damaged));
    size_t frames = 0;
    for (size_t i = 0; image && i < addresses.size(); i += 16) {
      name_at(**image, addresses[i]);
      (*image)->unnamed_function_at(addresses[i]);
      frames += chain_text((*image)->source_frames(addresses[i])).size();
    }
    with_lines += frames > 0;
  }
  EXPECT_GT(with_lines, rounds / 4);
  EXPECT_LT(with_lines, rounds);
}

}  // namespace
}  // namespace sonde::image
