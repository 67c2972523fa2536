// A row's stacks, walked side by side: the steps from which its call tree is made, as far as it is wanted.
#pragma once
#include "profile/tables/tables.h"

namespace sonde::profile {

// The part of one path that the row shows.
struct Walker {
  const Label* labels;
  uint32_t size;
  uint32_t path;
};

// Walkers that go on with one label, and the stretch from there along which none of them branches off or ends.
struct Branch {
  std::span<Walker> walkers;
  Weight weight;
  uint32_t begin = 0;
  uint32_t end = 0;
  bool goes_on = true;  // Some walker does, past the end.

  std::span<const Label> labels() const { return {walkers.front().labels + begin, end - begin}; }
};

struct Pruning {
  uint64_t min_period = 0;
  double min_share = 0;  // Of the period that a branch shares with its siblings.
};

struct Fork {
  Weight ended;                  // Of the walkers that go no further.
  std::vector<Branch> branches;  // The heaviest first.
};

class StackWalkers {
 public:
  // The row has a graph.
  StackWalkers(const Row& row, const Profile& profile);

  // All walkers, before their first label.
  Branch root() { return {walkers_, total_}; }
  // What follows the branch. It reorders the branch's walkers, so ask once for each.
  Fork split(const Branch& branch, Pruning pruning);

 private:
  const Profile& profile_;
  std::vector<Walker> walkers_;
  Weight total_;
};

}  // namespace sonde::profile
