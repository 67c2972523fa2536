// Profiles that are made from other profiles.
#pragma once
#include "profile/matching.h"
#include "profile/stacks/stack_profile.h"
#include "profile/wall_time.h"

namespace sonde::profile {

// What the outermost frame of each stack is.
enum class StackRoots { none, command, command_line, thread };

// The same stacks, on top of frames that name their threads. The threads become one, and time is left out.
StackProfile with_roots(const StackProfile& profile, StackRoots roots);

// A profile with addresses, in which all the frames of a function have become one. It has no timed samples.
struct FunctionStacks {
  StackProfile profile;
  std::vector<uint32_t> nodes;  // What each of the original nodes has become.
};
FunctionStacks without_addresses(const StackProfile& profile);

// By thread. In a profile without waiting, none did.
std::vector<bool> find_threads_that_hardly_ran(const StackProfile& profile, double share = usual_idle_share);
void drop_threads(StackProfile& profile, const std::vector<bool>& dropped);

// Both in one tree, in which a function is the same frame whatever a rebuild did to its name and its binary's name.
// Threads go by their names alone, and time is left out. The events of `before` are the baseline.
StackProfile join_for_comparison(const StackProfile& before, const StackProfile& after);
// The names of threads, and of binaries, that the comparison changes.
BinaryMatches match_commands(const StackProfile& before, const StackProfile& after);
BinaryMatches match_binaries(const StackProfile& before, const StackProfile& after);

}  // namespace sonde::profile
