// What a report's rows are told apart by.
//
// While samples stream past, a key only reduces each to a number. Text is made afterwards, once for each distinct
// number. A key that is about the sampled code needs not even that: it works on the distinct frames.
#pragma once

#include <functional>

#include "profile/keys/cell.h"
#include "resolve/sample_view.h"

namespace sonde::profile {

// One function at one frame: the real one, or one that is inlined there.
struct CodeSite {
  const resolve::FrameKey* frame;
  resolve::Site site;

  CodeStart start() const { return {frame->dso, site.function ? site.function->identity().offset : frame->offset}; }
};

struct CodeAspect {
  using Identity = std::pair<uint64_t, uint64_t>;
  // Places with the same identity have the same cell.
  std::function<Identity(const CodeSite&)> identify;
  std::function<Cell(const CodeSite&)> describe;
  bool needs_function = true;
  bool needs_source = false;
};

// For a column that sums something over each row's samples, in place of telling rows apart.
struct Tally {
  using Sums = std::span<const uint64_t>;
  struct Whole {
    Sums sums;  // Of all rows.
    uint64_t period;
  };

  size_t size = 1;  // Of a row's sums.
  // Takes the samples that have one value of the key.
  std::function<void(uint64_t value, uint64_t period, uint64_t samples, std::span<uint64_t> sums)> add;
  std::function<Cell(Sums row, const Whole&)> describe;
  std::function<std::string(const Whole&)> part_headings;  // If the column has several figures.
};

struct SortKey {
  std::string name;
  std::string heading;
  size_t min_width = 0;
  bool is_padded_at_end = true;  // Even as the last column.
  bool aligns_right = false;
  bool has_fixed_width = false;  // Longer cells stick out.

  std::function<uint64_t(const resolve::SampleView&)> value;  // With `describe`; or else `code`.
  std::function<Cell(uint64_t value)> describe;
  std::optional<CodeAspect> code;
  std::optional<Tally> tally;  // `describe` then gives the value as a cell's rank.

  bool needs_stack = false;
  bool needs_branch = false;
  bool drops_zero = false;         // A sample whose value is 0 is filtered out.
  bool scales_by_samples = false;  // A row shows the cell's rank times its number of samples.
  std::optional<uint32_t> event;   // If set, only this event's table has the column.
  // For a key whose value changes in the course of a wait: the first time after this one at which it may.
  std::function<uint64_t(const perfdata::Sample& wait, uint64_t time)> next_change;
};

struct KeyOptions {
  bool verbose = false;
  bool full_source_path = false;
  bool nanoseconds = false;
  bool raw_fields = false;  // Of tracepoints: by their types, and not as the format prints them.
  uint64_t time_quantum = 100'000'000;
  std::string parent_pattern = "^sys_|^do_page_fault";
  bool parent_from_root = false;  // Which end of a stack the search for a parent starts from.
  bool require_parent = false;
};

// Most names stand for one key, `trace_fields` for one per field, and an unknown name for none.
// The keys refer to the recording.
Result<std::vector<SortKey>> make_sort_keys(std::string_view name, const KeyOptions& options,
                                            resolve::Recording& recording, Notes& notes);
std::vector<std::string> sort_key_names();

}  // namespace sonde::profile
