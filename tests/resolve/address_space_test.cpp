#include "resolve/address_space.h"

#include <random>

#include <gmock/gmock.h>

namespace sonde::resolve {
namespace {

// Against the plain meaning: a full copy of every page's owner after each change.
TEST(AddressSpace, FindsWhatWasMappedAtAnyMomentAcrossForks) {
  constexpr uint64_t pages = 12;
  using Owners = std::array<uint64_t, pages>;  // Each mapping's inode is its number.
  const Dso dso({}, {});
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::mt19937_64 random(seed);
    std::deque<AddressSpace> spaces;
    spaces.emplace_back(0, nullptr, Moment{});
    std::vector<std::vector<Owners>> history{{Owners{}}};  // By time, then space.
    for (uint64_t time = 1; time < 60; ++time) {
      std::vector<Owners> now = history.back();
      const size_t chosen = random() % spaces.size();
      if (random() % 10 == 0) {
        spaces.emplace_back(time, &spaces[chosen], Moment{time});
        now.push_back(Owners(now[chosen]));
      } else {
        const uint64_t start = random() % pages, end = std::min(pages, start + 1 + random() % 4);
        spaces[chosen].add({.start = RuntimeAddress{start}, .end = RuntimeAddress{end}, .dso = &dso, .inode = time},
                           {time}, time);
        std::fill(now[chosen].begin() + start, now[chosen].begin() + end, time);
      }
      history.push_back(now);
    }

    for (uint64_t time = 0; time < history.size(); ++time) {
      for (size_t space = 0; space < history[time].size(); ++space) {
        Owners found{};
        for (uint64_t page = 0; page < pages; ++page) {
          if (const Mapping* mapping = spaces[space].find(RuntimeAddress{page}, {time})) found[page] = mapping->inode;
        }
        ASSERT_EQ(found, history[time][space]) << "seed " << seed << ", time " << time << ", space " << space;
      }
    }
    Owners last{};
    for (const Mapping& mapping : spaces.back().last_mappings()) {
      std::fill(last.begin() + raw(mapping.start), last.begin() + raw(mapping.end), mapping.inode);
    }
    EXPECT_EQ(last, history.back().back()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace sonde::resolve
