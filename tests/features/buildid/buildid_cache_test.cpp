#include "support/image_fixture.h"
#include "support/recording_builder.h"

namespace sonde::features {
namespace {

using ::testing::HasSubstr;

class BuildidCacheTest : public testing::ImageFixture {
 protected:
  void SetUp() override {
    sandbox.must(R"(echo 'int main(void) { return N; }' >a.c; gcc -DN=1 a.c -o one; gcc -DN=2 a.c -o two)");
  }

  std::string line_for(std::string_view name) const {
    return build_id_of(name).hex() + " " + sandbox.path(name) + "\n";
  }
  std::string listed() const { return sandbox.must("sonde buildid-cache --list"); }
};

TEST_F(BuildidCacheTest, AddsAndRemovesInPerfsLayout) {
  sandbox.must("sonde buildid-cache -a one,two");
  EXPECT_EQ(listed(), line_for("one") + line_for("two"));
  sandbox.must("sonde buildid-cache -r two");
  EXPECT_EQ(sandbox.must("perf buildid-cache --list"), line_for("one"));
  sandbox.must("sonde buildid-cache --purge-all");
  EXPECT_EQ(sandbox.must("find .debug"), ".debug\n.debug/.build-id\n");
}

TEST_F(BuildidCacheTest, KeepsABuildThatIsOverwrittenInPlace) {
  sandbox.must("cp one app; sonde buildid-cache -a app; cp two app; cmp one .debug/.build-id/*/*/elf");
  sandbox.must("sonde buildid-cache -a app,one; sonde buildid-cache --purge app");
  EXPECT_EQ(listed(), "");
}

TEST_F(BuildidCacheTest, ReplacesACopyWithAStrippedOneOnlyOnUpdate) {
  sandbox.must("strip one -o bare; sonde buildid-cache -a bare,one,bare; cmp one .debug/.build-id/*/*/elf");
  sandbox.must("sonde buildid-cache -u bare; cmp bare .debug/.build-id/*/*/elf");
}

TEST_F(BuildidCacheTest, GoesOnAfterABadFile) {
  const auto outcome = sandbox.run("gcc -DN=3 -Wl,--build-id=none a.c -o anon; sonde buildid-cache -a a.c,anon,one");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ::testing::AllOf(HasSubstr("not an ELF file"), HasSubstr("no build id")));
  EXPECT_EQ(listed(), line_for("one"));
}

TEST_F(BuildidCacheTest, PrunesByAge) {
  sandbox.must("sonde buildid-cache -a one,two; touch -d '10 days ago' .debug/$PWD/one/*");
  sandbox.must("sonde buildid-cache --prune 2w");
  EXPECT_EQ(listed(), line_for("one") + line_for("two"));
  sandbox.must("sonde buildid-cache --prune 9D");
  EXPECT_EQ(listed(), line_for("two"));
}

TEST_F(BuildidCacheTest, PrunesTheLeastRecentlyUsedDownToASize) {
  sandbox.must(R"(sonde buildid-cache -a one,two; touch -d '1 hour ago' .debug/$PWD/*/*; sonde buildid-cache -a one
                  sonde buildid-cache --prune $(($(stat -c %s one) / 1024 + 1))kB)");
  EXPECT_EQ(listed(), line_for("one"));
}

TEST_F(BuildidCacheTest, RefusesALimitWithoutAUnit) {
  const auto outcome = sandbox.run("sonde buildid-cache --prune 30");
  EXPECT_EQ(outcome.status, 129);
  EXPECT_THAT(outcome.err, HasSubstr("2G,30d"));
}

TEST_F(BuildidCacheTest, NeverFollowsALinkOutOfTheCache) {
  sandbox.must(R"(mkdir -p abcd .debug/.build-id/ab; touch abcd/precious; ln -s ../../../abcd .debug/.build-id/ab/cd
                  sonde buildid-cache --purge-all; test -e abcd/precious)");
}

TEST_F(BuildidCacheTest, ListsWhatARecordingLacks) {
  sandbox.must("sonde buildid-cache -a one");
  testing::RecordingBuilder recording;
  const std::vector<perfdata::BuildIdEntry> files{{.build_id = build_id_of("one"), .path = sandbox.path("one")},
                                                  {.build_id = build_id_of("two"), .path = sandbox.path("two")}};
  recording.features.set_build_ids(files);
  recording.sample(1, 1, {1}).write(sandbox.path("perf.data"));
  EXPECT_EQ(sandbox.must("sonde buildid-cache -M perf.data"), line_for("two"));
}

}  // namespace
}  // namespace sonde::features
