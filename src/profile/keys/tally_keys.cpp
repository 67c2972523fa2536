#include "profile/keys/tally_keys.h"

#include <numeric>

#include <fmt/format.h>

#include "base/text.h"
#include "image/unwind/instruction_effect.h"
#include "image/unwind/unwind_table.h"
#include "profile/keys/memory_access.h"

namespace sonde::profile {
namespace {

using TalliedValue = std::function<uint64_t(const resolve::SampleView&)>;

double quotient_of(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// The largest comes first.
Cell figure_cell(double figure, std::string text) {
  constexpr double steps_in_one = 1 << 20, largest = 1e12;
  return {-static_cast<int64_t>(std::min(figure, largest) * steps_in_one), std::move(text)};
}

Cell percent_cell(double share) { return figure_cell(share, fmt::format("{:.2f}%", 100 * share)); }

Cell cycles_cell(double cycles) {
  if (cycles < 1e3) return figure_cell(cycles, fmt::format("{}", static_cast<uint64_t>(cycles)));
  return figure_cell(cycles,
                     cycles < 1e6 ? fmt::format("{:.1f}K", cycles / 1e3) : fmt::format("{:.1f}M", cycles / 1e6));
}

// The sums are the total of the values, and the number of samples.
SortKey summed_key(TalliedValue value, std::function<Cell(Tally::Sums, const Tally::Whole&)> describe) {
  const auto add = [](uint64_t each, uint64_t, uint64_t samples, std::span<uint64_t> sums) {
    sums[0] += each * samples;
    sums[1] += samples;
  };
  return {.value = std::move(value), .tally = Tally{2, add, std::move(describe)}};
}

// The value holds a numerator above its lower half, and a denominator in that.
SortKey ratio_key(TalliedValue value, std::function<std::string(double)> text) {
  const auto add = [](uint64_t both, uint64_t, uint64_t samples, std::span<uint64_t> sums) {
    sums[0] += (both >> 32) * samples;
    sums[1] += (both & UINT32_MAX) * samples;
  };
  const auto describe = [text = std::move(text)](Tally::Sums row, const Tally::Whole&) {
    return figure_cell(quotient_of(row[0], row[1]), row[1] == 0 ? "-" : text(quotient_of(row[0], row[1])));
  };
  return {.value = std::move(value), .tally = Tally{2, add, describe}};
}

template <auto field>
SortKey mean_weight_key(const resolve::Recording&) {
  SortKey key = summed_key([](const resolve::SampleView& seen) { return seen.sample.*field; },
                           [](Tally::Sums row, const Tally::Whole&) {
                             const double mean = quotient_of(row[0], row[1]);
                             return figure_cell(mean, fmt::format("{:.1f}", mean));
                           });
  key.min_width = 8;
  return key;
}

template <perfdata::CpuMode mode>
SortKey mode_share_key(const resolve::Recording&) {
  const auto add = [](uint64_t is_in_mode, uint64_t period, uint64_t, std::span<uint64_t> sums) {
    sums[0] += is_in_mode * period;
  };
  const auto describe = [](Tally::Sums row, const Tally::Whole& whole) {
    return percent_cell(quotient_of(row[0], whole.period));
  };
  return {.value = [](const resolve::SampleView& seen) { return seen.sample.cpu_mode() == mode; },
          .tally = Tally{1, add, describe}};
}

// A share for each kind that some sample is of.
template <const MemoryAccess::Kinds& kinds>
SortKey access_shares_key(const resolve::Recording&) {
  const std::vector<std::string_view> names = split_list(kinds.names, ' ');
  const auto add = [](uint64_t kind, uint64_t period, uint64_t, std::span<uint64_t> sums) { sums[kind] += period; };
  const auto describe = [](Tally::Sums row, const Tally::Whole& whole) {
    std::string text;
    for (size_t kind = 0; kind < row.size(); ++kind) {
      if (whole.sums[kind] > 0) text += fmt::format("{:6.1f}%", 100 * quotient_of(row[kind], whole.period));
    }
    return figure_cell(quotient_of(std::reduce(row.begin(), row.end()), whole.period), text);
  };
  const auto headings = [names](const Tally::Whole& whole) {
    std::string text;
    for (size_t kind = 0; kind < names.size(); ++kind) {
      if (whole.sums[kind] > 0) text += fmt::format("{:>7}", names[kind]);
    }
    return text;
  };
  return {.value = [](const resolve::SampleView& seen) { return kinds.of(MemoryAccess::from(seen.sample.data_src)); },
          .tally = Tally{names.size(), add, describe, headings}};
}

template <typename Figure>
uint64_t sum_over_branches(const perfdata::Sample& sample, Figure figure) {
  uint64_t sum = 0;
  for (size_t i = 0; i < sample.branches.size(); ++i) sum += figure(sample.branches[i]);
  return sum;
}

SortKey predicted_branches_key(const resolve::Recording&) {
  const auto value = [](const resolve::SampleView& seen) {
    return sum_over_branches(seen.sample, [](const perfdata::Branch& branch) {
      return uint64_t{branch.predicted} << 32 | (branch.predicted | branch.mispredicted);
    });
  };
  return ratio_key(value, [](double share) { return fmt::format("{:.1f}%", 100 * share); });
}

template <bool counts_cycles>
SortKey branch_total_key(const resolve::Recording&) {
  const auto value = [](const resolve::SampleView& seen) {
    return sum_over_branches(seen.sample, [](const perfdata::Branch& branch) -> uint64_t {
      return counts_cycles ? branch.cycles : branch.aborted;
    });
  };
  return summed_key(value, [](Tally::Sums row, const Tally::Whole&) {
    return figure_cell(static_cast<double>(row[0]), fmt::to_string(row[0]));
  });
}

// 0 if the code is not at hand, or has no instruction where the block ends.
uint64_t count_instructions(const resolve::FrameKey& start, uint64_t distance) {
  const image::Image* image = start.dso ? start.dso->image() : nullptr;
  const image::UnwindTable* table = image ? image->unwind_table() : nullptr;
  const std::optional<LinkAddress> address = table ? image->link_address(start.offset) : std::nullopt;
  if (!address) return 0;
  constexpr uint64_t longest_instruction = 15;
  const ByteSpan code = table->code_of({*address, distance + longest_instruction});
  for (uint64_t at = 0, count = 1; at <= distance && at < code.size(); ++count) {
    if (at == distance) return count;
    const uint8_t length = image::decode_effect(table->cpu(), code.subspan(at)).length;
    if (length == 0) break;
    at += length;
  }
  return 0;
}

SortKey block_ipc_key(const resolve::Recording& recording) {
  using Counts = absl::flat_hash_map<std::pair<resolve::FrameId, uint64_t>, uint64_t>;
  const auto known = std::make_shared<std::vector<Counts>>(recording.worker_count());
  const auto value = [known, &frames = recording.frames()](const resolve::SampleView& seen) -> uint64_t {
    if (!seen.has_timed_block()) return 0;
    const resolve::FrameId start = seen.worker.resolver.frame_in_any_mode(RuntimeAddress{seen.branch().to});
    const uint64_t distance = seen.next_branch().from - seen.branch().to;
    const auto [count, is_new] = (*known)[seen.worker.index].try_emplace({start, distance});
    if (is_new) count->second = count_instructions(frames[start], distance);
    return count->second == 0 ? 0 : count->second << 32 | seen.next_branch().cycles;
  };
  SortKey key = ratio_key(value, [](double ipc) { return fmt::format("{:.2f}", ipc); });
  key.needs_branch = true;
  return key;
}

template <bool is_mean, bool is_share>
SortKey block_cycles_key(const resolve::Recording&) {
  SortKey key =
      summed_key([](const resolve::SampleView& seen) { return seen.next_branch().cycles; },
                 [](Tally::Sums row, const Tally::Whole& whole) {
                   const double cycles = quotient_of(row[0], is_mean ? row[1] : 1);
                   return is_share ? percent_cell(cycles * quotient_of(1, whole.sums[0])) : cycles_cell(cycles);
                 });
  key.needs_branch = true;
  return key;
}

struct TallyEntry {
  std::string_view name, heading;
  SortKey (*make)(const resolve::Recording&);
};

constexpr TallyEntry tally_table[] = {
    {"weight1", "Weight1", mean_weight_key<&perfdata::Sample::weight>},
    {"weight2", "Weight2", mean_weight_key<&perfdata::Sample::weight2>},
    {"weight3", "Weight3", mean_weight_key<&perfdata::Sample::weight3>},
    {"overhead_guest_sys", "guest sys", mode_share_key<perfdata::CpuMode::guest_kernel>},
    {"overhead_guest_us", "guest usr", mode_share_key<perfdata::CpuMode::guest_user>},
    {"op", "Mem Op", access_shares_key<MemoryAccess::operations>},
    {"cache", "Cache", access_shares_key<MemoryAccess::caches>},
    {"memory", "Memory", access_shares_key<MemoryAccess::memories>},
    {"snoops", "Snoop", access_shares_key<MemoryAccess::snoops>},
    {"dtlb", "D-TLB", access_shares_key<MemoryAccess::tlb_outcomes>},
    {"callchain_branch_predicted", "Predicted", predicted_branches_key},
    {"callchain_branch_abort", "Abort", branch_total_key<false>},
    {"callchain_branch_cycles", "Cycles", branch_total_key<true>},
    {"ipc_lbr", "IPC", block_ipc_key},
    {"block_share", "Sampled Cycles%", block_cycles_key<false, true>},
    {"block_cycles", "Sampled Cycles", block_cycles_key<false, false>},
    {"block_mean_share", "Avg Cycles%", block_cycles_key<true, true>},
    {"block_mean", "Avg Cycles", block_cycles_key<true, false>},
};

}  // namespace

std::optional<SortKey> make_tally_key(std::string_view name, const resolve::Recording& recording) {
  const auto* entry = std::ranges::find(tally_table, name, &TallyEntry::name);
  if (entry == std::end(tally_table)) return std::nullopt;
  SortKey key = entry->make(recording);
  key.name = entry->name;
  key.heading = entry->heading;
  key.aligns_right = true;
  key.describe = [](uint64_t value) { return Cell{static_cast<int64_t>(value)}; };
  return key;
}

std::vector<std::string> tally_key_names() {
  std::vector<std::string> names;
  for (const TallyEntry& entry : tally_table) names.emplace_back(entry.name);
  return names;
}

std::string_view field_meant_by(std::string_view name) {
  if (name == "snoop") return "snoops";
  if (name == "ins_lat") return "weight2";
  return name == "retire_lat" || name == "p_stage_cyc" ? "weight3" : name;
}

}  // namespace sonde::profile
