#include <map>

#include <gmock/gmock.h>

#include "base/tables/run_interner.h"
#include "base/tables/shared_id_table.h"
#include "base/tables/stable_array.h"
#include "base/worker_pool.h"

namespace sonde {
namespace {

TEST(RunInterner, GivesEqualRunsOneIdWhetherTheyComeAloneOrInGroups) {
  RunInterner<uint32_t> interner;
  std::map<std::vector<uint32_t>, uint32_t> expected;
  RunList<uint32_t> group;
  for (uint32_t round = 0; round < 300; ++round) {
    group.clear();
    for (uint32_t i = 0; i < 20; ++i) group.add(std::vector<uint32_t>((round + i) % 11, round * i % 97));
    const std::span<const uint32_t> answers = interner.intern_all(group);
    const std::vector<uint32_t> ids(answers.begin(), answers.end());
    for (uint32_t i = 0; i < group.size(); ++i) {
      const uint32_t next_id = expected.size();
      ASSERT_EQ(ids[i], expected.try_emplace({group[i].begin(), group[i].end()}, next_id).first->second);
      ASSERT_EQ(interner.intern(group[i]), ids[i]);
      ASSERT_TRUE(std::ranges::equal(interner[ids[i]], group[i]));
    }
  }
  EXPECT_EQ(interner.size(), expected.size());
}

TEST(SharedIdTable, AddsEachItemOnceWhileManyThreadsMakeItGrow) {
  constexpr uint32_t distinct = 20'000, threads = 4;
  SharedIdTable table;
  std::vector<uint32_t> items(size_t{distinct} * threads);
  std::atomic<uint32_t> added = 0, wrong = 0;
  WorkerPool(threads).for_each(threads, [&](size_t, size_t) {
    for (uint32_t item = 0; item < distinct; ++item) {
      const auto add = [&] {
        const uint32_t id = added++;
        items[id] = item;
        return id;
      };
      // Every two items share a hash.
      const uint32_t id =
          table.find_or_add(hash_words(item / 2, 0), [&](uint32_t id) { return items[id] == item; }, add);
      wrong += items[id] != item;
    }
  });
  EXPECT_EQ(added, distinct);
  EXPECT_EQ(wrong, 0U);

  table.shed();
  for (uint32_t item = 0; item < distinct; ++item) {
    const auto is_item = [&](uint32_t id) { return items[id] == item; };
    ASSERT_LT(table.find_or_add(hash_words(item / 2, 0), is_item, [] { return distinct; }), distinct);
  }
}

TEST(StableArray, KeepsEachItemInPlaceWhileManyThreadsAdd) {
  constexpr size_t count = 20'000;
  StableArray<std::string> array;
  std::vector<std::pair<uint32_t, const std::string*>> added(count);
  WorkerPool(4).for_each_of(count, [&](size_t i) {
    const uint32_t index = array.add(std::to_string(i) + " is too long to lie inside its string");
    added[i] = {index, &array[index]};
  });
  ASSERT_EQ(array.size(), count);
  for (size_t i = 0; i < count; ++i) {
    ASSERT_EQ(&array[added[i].first], added[i].second);
    ASSERT_EQ(std::stoul(*added[i].second), i);
  }
}

TEST(GrowingArray, KeepsItsItemsWhileItGrowsAndWhileItIsDrained) {
  constexpr uint64_t count = 400'000;  // Several steps of shrinking.
  GrowingArray<uint64_t> array;
  for (uint64_t item = 0; item < count; ++item) array.push_back(item);
  const GrowingArray<uint64_t> copy = array;
  uint64_t left = count, wrong = 0;
  array.drain([&](uint64_t item) {
    --left;
    wrong += item != left || item != copy[left];
  });
  EXPECT_EQ(wrong, 0U);
  EXPECT_EQ(left, 0U);
  EXPECT_EQ(array.size(), 0U);
}

}  // namespace
}  // namespace sonde
