// What changed between two recordings' branch records: the cycles of each block, or the hottest ways through the code.
#pragma once
#include <map>

#include "base/output.h"
#include "resolve/recording.h"
#include "resolve/sample_filter.h"

namespace sonde::features {

// The times that one stretch of code was seen to run.
struct CodeRuns {
  void add(uint64_t run_cycles);
  CodeRuns& operator+=(const CodeRuns& more);
  double mean() const { return static_cast<double>(cycles) / static_cast<double>(count); }

  uint64_t count = 0, cycles = 0;
  double squares = 0;
  std::array<uint64_t, 8> by_length{};  // Below 4 cycles, below 16, and so on.
};

// By what shows the code, which unlike its address is the same in two builds.
using RunsByName = std::map<std::vector<std::string>, CodeRuns>;

enum class BranchUnit {
  block,   // The code between two branches.
  stream,  // All the branches of one sample.
};

Result<RunsByName> count_branch_runs(resolve::Recording& recording, const resolve::SampleFilter& filter,
                                     BranchUnit unit);

void print_block_difference(Output& out, const RunsByName& before, const RunsByName& after, bool with_spread);
void print_stream_difference(Output& out, const RunsByName& before, const RunsByName& after);

}  // namespace sonde::features
