#include "base/archives/bundle.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/sandbox.h"

namespace sonde::testing {
namespace {

class Unpacking : public ::testing::Test, protected Sandbox {
 protected:
  void SetUp() override { must("seq 1 7 900000 >text"); }

  std::string unpacked(std::string_view name) {
    const auto bundle = Bundle::unpack_file(path(name), notes);
    if (!bundle || !*bundle || (*bundle)->files().size() != 1) return "not one file";
    return read_file((*bundle)->path_of((*bundle)->files().begin()->first)).value();
  }

  Output said;
  Notes notes{said};
};

TEST_F(Unpacking, ACutStreamGivesAsMuchAsItsOwnToolDoes) {
  for (const std::string_view tool : {"gzip", "xz", "zstd"}) {
    must(fmt::format("{0} <text >whole; head -c $(($(wc -c <whole) * 9 / 10)) whole >cut", tool));
    const std::string rescued = run(fmt::format("{} -d <cut", tool)).out, ours = unpacked("cut");
    ASSERT_GT(rescued.size(), 100'000U) << tool;
    EXPECT_GE(ours.size(), rescued.size()) << tool;
    EXPECT_TRUE(must("cat text").starts_with(ours)) << tool;
  }
  EXPECT_THAT(said.text(), ::testing::HasSubstr("cut short"));
}

TEST_F(Unpacking, ACutTarFileGivesTheStartOfItsMember) {
  must("tar -cf - text | gzip | head -c 100000 >cut || true");
  EXPECT_GE(unpacked("cut").size() + 512, run("gzip -d <cut").out.size());
}

TEST_F(Unpacking, JoinedStreamsPaddingAndHolesAreReadWhole) {
  for (const std::string_view tool : {"gzip", "xz", "zstd"}) {
    must(fmt::format("{{ {0} <text; {0} <text; head -c 512 /dev/zero; }} >joined", tool));
    EXPECT_TRUE(unpacked("joined") == must("cat text text")) << tool;
  }
  must("truncate -s 1M holes; cat text >>holes; truncate -s 4M holes; tar -Scjf holes.tar.bz2 holes");
  EXPECT_TRUE(unpacked("holes.tar.bz2") == must("cat holes"));
  EXPECT_EQ(said.text(), "");
}

TEST_F(Unpacking, AWrongChecksumIsReported) {
  must("tar -czf whole text; { head -c -8 whole; printf 12345678; } >spoilt");
  EXPECT_TRUE(unpacked("spoilt") == must("cat text"));
  EXPECT_THAT(said.text(), ::testing::HasSubstr("corrupt"));
}

}  // namespace
}  // namespace sonde::testing
