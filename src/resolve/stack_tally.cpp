#include "resolve/stack_tally.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::resolve {

void StackTally::add(const StackTally& other) {
  whole += other.whole;
  deeper_than_copy += other.deeper_than_copy;
  without_rule += other.without_rule;
  not_unwound += other.not_unwound;
  cut_for_skid += other.cut_for_skid;
  copy_size = std::max(copy_size, other.copy_size);
  for (const auto& [dso, count] : other.dead_ends) dead_ends[dso] += count;
}

namespace {

std::string describe_dead_end(const StackTally& tally) {
  const auto rank = [](const auto& entry) { return std::pair(entry.second, entry.first ? entry.first->path() : ""); };
  const Dso* dso = std::ranges::max_element(tally.dead_ends, {}, rank)->first;
  if (!dso)
    return "most were in code that no mapping was recorded for; record again, with a larger -m if records were lost";
  if (dso->kind() != Dso::Kind::file) {
    return "most stop in generated code that keeps no frame pointers; record with --jit, or turn them on in the "
           "runtime";
  }
  const std::string name = printable(dso->path());
  if (!dso->image()) return fmt::format("most stop in {}, which could not be read; make that build available", name);
  if (!dso->image()->unwind_table()) {
    return fmt::format("most stop in {}, and only x86-64 and arm64 code is unwound; use --call-graph fp", name);
  }
  return fmt::format(
      "most stop at code in {} that has no usable unwind entry; build it with "
      "-fasynchronous-unwind-tables, or install its debug file",
      name);
}

std::string describe_main_cause(const StackTally& tally) {
  constexpr uint32_t nearly_fullest_copy = 60 << 10;
  if (tally.cut_for_skid > std::max({tally.deeper_than_copy, tally.without_rule, tally.not_unwound})) {
    return "a precise event (:p, :P, PEBS or IBS) has its stack copied some instructions after its address, and these "
           "did not fit together; for whole stacks, record -g with an event that is not precise, such as cycles";
  }
  if (tally.not_unwound > std::max(tally.deeper_than_copy, tally.without_rule)) {
    return "samples came faster than they could be unwound; lower -F, or use --call-graph fp";
  }
  if (tally.without_rule > tally.deeper_than_copy) return describe_dead_end(tally);
  return fmt::format("most go on beyond what the kernel copied (up to {} KB); {}", tally.copy_size >> 10,
                     tally.copy_size < nearly_fullest_copy
                         ? "record with -g at a lower -F or a larger -m, or build with -fno-omit-frame-pointer"
                         : "build with -fno-omit-frame-pointer to follow them further");
}

}  // namespace

std::optional<std::string> describe_truncation(const StackTally& tally, std::string_view fate) {
  if (tally.truncated() == 0) return std::nullopt;
  const double percent = 100.0 * tally.truncated() / tally.total();
  return fmt::format("{} of stacks ({} of {}) {}: {}", percent < 0.1 ? "under 0.1%" : fmt::format("{:.1f}%", percent),
                     tally.truncated(), tally.total(), fate, describe_main_cause(tally));
}

}  // namespace sonde::resolve
