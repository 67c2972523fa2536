// A row's stacks, walked side by side: the steps from which its call tree is made, as far as it is wanted.
#pragma once
#include "profile/tables/tables.h"

namespace sonde::profile {

// Stacks that go on with one label, and the stretch from there along which none of them branches off or ends.
struct Branch {
  std::span<const Label> labels;
  Weight weight;
  uint32_t end = 0;      // How many labels lead from the root to its end.
  uint32_t walkers = 0;  // Where StackWalkers keeps them.
  bool goes_on = true;   // Some stack does, past the end.
};

struct Pruning {
  uint64_t min_period = 0;
  double min_share = 0;  // Of the period that a branch shares with its siblings.
};

struct Fork {
  Weight ended;                  // Of the stacks that go no further.
  std::vector<Branch> branches;  // The heaviest first.
};

class StackWalkers {
 public:
  // The row has a graph.
  StackWalkers(const Row& row, const Profile& profile);

  // All stacks, before their first label.
  Branch root() const { return {.weight = total_}; }
  // What follows the branch. Ask once for each.
  Fork split(const Branch& branch, Pruning pruning);

 private:
  // The shown part of some neighbouring paths, which move as one for as long as they agree.
  struct Walker {
    PathTails tails;
    uint32_t common;      // How far they agree.
    const Label* labels;  // Of the first.
    Weight weight;
  };

  void cut(PathTails tails, uint32_t depth, std::vector<Walker>& pieces) const;
  Branch follow(std::vector<Walker> walkers, const Weight& weight, uint32_t begin);
  bool is_longer(const Walker& walker, uint32_t depth) const;

  const Profile& profile_;
  std::vector<std::vector<Walker>> walkers_;  // Of each branch that is still to be split.
  Weight total_;
};

}  // namespace sonde::profile
