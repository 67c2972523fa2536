#include "store/series_claims.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/sandbox.h"

namespace sonde::store {
namespace {

class SeriesClaimsTest : public ::testing::Test {
 protected:
  static BuildId id_of(int number) { return *BuildId::from_hex(fmt::format("{:08}", number)); }

  // A recording that needs an entry of 100 bytes of its own, and the entry 99.
  void add_recording(SeriesClaims& claims, int number) {
    const std::string path = sandbox.write(fmt::format("series/{}", number), "");
    claims.begin_file(SeriesClaims::identify(open_regular_file(path)->get(), path));
    for (const int entry : {number, 99}) {
      ASSERT_TRUE(claims.claim(id_of(entry)));
      ASSERT_TRUE(cache.add_bytes(Bytes(100), "/job", id_of(entry), CachedPart::debug));
    }
  }
  std::string kept() const {
    std::string numbers;
    for (const CacheEntry& entry : cache.entries()) numbers += fmt::format("{} ", std::stoi(entry.build_id.hex()));
    return numbers;
  }

  testing::Sandbox sandbox;
  BuildIdCache cache{sandbox.path("cache"), Tenure::series};
};

TEST_F(SeriesClaimsTest, FilesThatLeftTheirFolderKeepOnlyTheLatestEntries) {
  SeriesClaims earlier_run(cache);
  for (const int number : {1, 2, 3, 4, 5}) add_recording(earlier_run, number);
  sandbox.must("cd series; mv 1 renamed; rm 2 3 4 5");

  SeriesClaims(cache, 250).prune();
  EXPECT_EQ(kept(), "1 4 5 99 ");
  sandbox.must("rm series/renamed; touch -d '31 days ago' cache/.series/*");
  SeriesClaims(cache).prune();
  EXPECT_EQ(kept(), "");
}

TEST_F(SeriesClaimsTest, NothingGoesWhileAnotherRecorderIsAdding) {
  SeriesClaims claims(cache);
  add_recording(claims, 1);
  sandbox.must("rm series/1");
  claims.end_oldest_file(true);
  UniqueFd shared = share_cache(cache);
  claims.prune();
  EXPECT_EQ(kept(), "1 99 ");
  shared.reset();
  claims.prune();
  EXPECT_EQ(kept(), "");
}

}  // namespace
}  // namespace sonde::store
