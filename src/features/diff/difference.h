// Profiles of several recordings, brought into one table. The first recording is the baseline.
#pragma once
#include "profile/matching.h"
#include "profile/sampling_noise.h"
#include "profile/stacks/stack_profile.h"
#include "profile/tables/tables.h"
#include "resolve/sample_filter.h"

namespace sonde::features {

// One recording's profile. Whatever its rows are shown by, they are also told apart by command, binary and function.
struct ComparedProfile {
  const perfdata::Metadata* metadata;
  const perfdata::RecordCounts* counts;
  profile::Layout layout;
  profile::Profile profile;
};

// Adds the keys that matching needs, without showing them. Under --children, a function and its clones become one.
Result<> add_matching_keys(profile::Layout& layout, resolve::Recording& recording, Notes& notes);

struct DifferenceRow {
  std::vector<std::string> cells;        // For each shown key.
  std::vector<profile::Measured> sides;  // For each recording.
};

struct DifferenceTable {
  std::string event;
  profile::StackUnit unit = profile::StackUnit::count;  // Of periods.
  std::vector<std::string> headings;
  std::vector<profile::Measured> wholes;  // What shares are of.
  std::vector<profile::Measured> totals;  // Of the rows, each without its children.
  std::vector<profile::Measured> lost;    // At most this much did not reach each recording.
  std::vector<DifferenceRow> rows;
  bool is_waiting = false;
  bool has_like_rows = true;  // If not, only the totals say anything.

  double percent(const DifferenceRow& row, size_t side) const;
};

struct DifferenceOptions {
  // Applied after matching, so that the name of either side selects both.
  std::vector<std::string> comms, dsos, symbols;
  bool relative = false;  // Shares are of what passes these.
  bool baseline_only = false;
  bool children = false;  // A row includes what its function calls.
};

struct Difference {
  std::vector<DifferenceTable> tables;  // For each event of the baseline that all recordings have.
  std::vector<std::string> unmatched_events;
  std::vector<std::string> remarks;             // On what the tables leave out, as not all recordings measured it.
  std::vector<profile::BinaryMatches> renamed;  // For each recording: from the baseline's names to its own.
};

Difference compare_profiles(std::span<const ComparedProfile> profiles, const DifferenceOptions& options);

// How two sides of a row are compared.
struct Comparison {
  enum class Kind { delta, delta_abs, ratio, weighted } kind = Kind::delta_abs;
  int64_t old_weight = 1;
  int64_t new_weight = 1;

  // Against the baseline. Empty where a side that it needs has no samples.
  std::optional<double> of(const DifferenceTable& table, const DifferenceRow& row, size_t side) const;
};

// By the comparison with that side, or for side 0 by the baseline's share.
void sort_difference(DifferenceTable& table, const Comparison& comparison, size_t side);

struct Regression {
  enum class Verdict {
    certain,
    within_noise,
    depends_on_lost,  // It is beyond the limit or not, by where the lost samples would have fallen.
  };
  const DifferenceRow* row;  // Null for the total.
  size_t side;
  double percent;  // The growth, of the baseline's total.
  Verdict verdict;
};

// All that grew, or may have, by more than the limit.
std::vector<Regression> find_growth(const DifferenceTable& table, double limit_percent);

}  // namespace sonde::features
