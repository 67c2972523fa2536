#include "features/diff/branch_difference.h"

#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "profile/keys/code_aspects.h"
#include "resolve/sample_view.h"

namespace sonde::features {
namespace {

using RunsByFrames = absl::flat_hash_map<std::vector<resolve::FrameId>, CodeRuns>;
using NamedRuns = RunsByName::value_type;

void add_branch_runs(resolve::SampleView& view, BranchUnit unit, RunsByFrames& runs) {
  const auto frame = [&](uint64_t address) { return view.worker.resolver.frame_in_any_mode(RuntimeAddress{address}); };
  std::vector<resolve::FrameId> stream;
  uint64_t cycles = 0;
  for (size_t i = 0; i < view.sample.branches.size(); ++i) {
    view.branch_number = i;
    if (unit == BranchUnit::block && view.has_timed_block())
      runs[{frame(view.branch().to), frame(view.next_branch().from)}].add(view.next_branch().cycles);
    if (unit == BranchUnit::block || view.branch().from == 0) continue;
    stream.insert(stream.end(), {frame(view.branch().to), frame(view.branch().from)});
    cycles += view.branch().cycles;
  }
  if (!stream.empty()) runs[stream].add(cycles);
}

// A block is its range, its binary and its function. A stream is a line for each end of each branch.
std::vector<std::string> name_run(std::span<const resolve::FrameId> run, const resolve::FrameTable& frames,
                                  BranchUnit unit) {
  static const profile::CodeAspect line = profile::source_line_aspect({}), dso = profile::dso_aspect({}),
                                   symbol = profile::symbol_aspect({});
  std::vector<std::string> names;
  for (const resolve::FrameId frame : run)
    names.push_back(line.describe(profile::place_of(frame, frames, true, true)).text);
  if (unit == BranchUnit::stream) return names;
  const profile::CodeSite start = profile::place_of(run.front(), frames, true, false);
  names = {fmt::format("[{} -> {}]", names[0], names[1]), dso.describe(start).text, {}};
  symbol.describe(start).append_to(names.back());
  return names;
}

std::vector<const NamedRuns*> heaviest_first(const RunsByName& runs, uint64_t CodeRuns::* weight) {
  std::vector<const NamedRuns*> ranked;
  ranked.reserve(runs.size());
  for (const NamedRuns& each : runs) ranked.push_back(&each);
  std::ranges::stable_sort(ranked, std::greater(), [weight](const NamedRuns* each) { return each->second.*weight; });
  return ranked;
}

double percent_of_runs(const CodeRuns& part, const CodeRuns& all, uint64_t CodeRuns::* weight) {
  return 100 * static_cast<double>(part.*weight) / static_cast<double>(all.*weight);
}

CodeRuns total_of_runs(const RunsByName& runs) {
  CodeRuns total;
  for (const auto& [name, each] : runs) total += each;
  return total;
}

// The standard deviation beside the mean, and a bar for each length of run.
std::string spread_of_runs(const CodeRuns& runs) {
  constexpr std::string_view bars[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const double variance = runs.squares / static_cast<double>(runs.count) - runs.mean() * runs.mean();
  std::string text = fmt::format("  ±{:6.1f}% ", 100 * std::sqrt(std::max(variance, 0.0)) / runs.mean());
  const uint64_t most = std::ranges::max(runs.by_length);
  for (const uint64_t count : runs.by_length) text += bars[(count * (std::size(bars) - 1) + most - 1) / most];
  return text;
}

std::string stream_figures(const CodeRuns& stream, const CodeRuns& all) {
  return fmt::format("cycles: {:.0f}, hits: {:.2f}%", stream.mean(), percent_of_runs(stream, all, &CodeRuns::count));
}

void print_stream(Output& out, const NamedRuns& stream, const std::string& heading) {
  out.print("\n{}\n", heading);
  for (const std::string& line : stream.first) out.print("{:>35}\n", line);
}

}  // namespace

void CodeRuns::add(uint64_t run_cycles) {
  ++count;
  cycles += run_cycles;
  squares += static_cast<double>(run_cycles) * static_cast<double>(run_cycles);
  ++by_length[std::min<size_t>((std::bit_width(run_cycles | 1) - 1) / 2, by_length.size() - 1)];
}

CodeRuns& CodeRuns::operator+=(const CodeRuns& more) {
  count += more.count;
  cycles += more.cycles;
  squares += more.squares;
  std::ranges::transform(by_length, more.by_length, by_length.begin(), std::plus());
  return *this;
}

Result<RunsByName> count_branch_runs(resolve::Recording& recording, const resolve::SampleFilter& filter,
                                     BranchUnit unit) {
  std::vector<RunsByFrames> by_worker(recording.worker_count());
  const auto take = [&](resolve::Records records, resolve::Worker& worker) {
    const auto add = [&](resolve::SampleView& view) {
      if (filter.accepts(view.thread)) add_branch_runs(view, unit, by_worker[worker.index]);
    };
    resolve::for_each_sample_view(records, worker, filter, resolve::Lookahead::Reach::sampled_frame, add, [] {});
  };
  SONDE_TRY(recording.run({.take = take, .reads_stacks = false}));
  RunsByName named;
  for (const RunsByFrames& runs : by_worker) {
    for (const auto& [run, times] : runs) {
      if (filter.accepts(run.front(), recording.frames())) named[name_run(run, recording.frames(), unit)] += times;
    }
  }
  if (!named.empty()) return named;
  return fail("cannot compare the branches of " + printable(recording.metadata().path),
              unit == BranchUnit::block ? "none that passes the filters has its cycles" : "none passes the filters",
              "record with -b; cycles take Intel Skylake or later");
}

void print_block_difference(Output& out, const RunsByName& before, const RunsByName& after, bool with_spread) {
  constexpr auto columns = "{:>8}  {:>58} {:>11}{}  {:<17}  {}\n";
  out.write("# ");
  out.print(columns, "Baseline", "[Program Block Range]", "Cycles Diff", with_spread ? "        stddev/Hist" : "",
            "Shared Object", "Symbol");
  out.line("#");
  const CodeRuns all = total_of_runs(before);
  for (const NamedRuns* block : heaviest_first(before, &CodeRuns::cycles)) {
    const auto& [names, runs] = *block;
    const auto later = after.find(names);
    out.write("  ");
    out.print(columns, fmt::format("{:.2f}%", percent_of_runs(runs, all, &CodeRuns::cycles)), names[0],
              later == after.end() ? "" : fmt::to_string(std::llround(later->second.mean() - runs.mean())),
              with_spread ? spread_of_runs(runs) : "", names[1], names[2]);
  }
}

void print_stream_difference(Output& out, const RunsByName& before, const RunsByName& after) {
  constexpr size_t hot_streams = 5;
  const auto hottest = [](const RunsByName& runs) {
    std::vector<const NamedRuns*> ranked = heaviest_first(runs, &CodeRuns::count);
    ranked.resize(std::min(ranked.size(), size_t{hot_streams}));
    return ranked;
  };
  const CodeRuns all_before = total_of_runs(before), all_after = total_of_runs(after);
  out.line("[ Matched hot streams ]");
  for (size_t number = 0; const NamedRuns* stream : hottest(before)) {
    const auto later = after.find(stream->first);
    if (later == after.end()) continue;
    print_stream(out, *stream,
                 fmt::format("hot chain pair {}:\n{:>35}\t{:>35}", ++number, stream_figures(stream->second, all_before),
                             stream_figures(later->second, all_after)));
  }
  const auto print_lone = [&](std::string_view age, const RunsByName& own, const CodeRuns& all,
                              const RunsByName& other) {
    out.print("\n[ Hot streams in {} perf data only ]\n", age);
    for (size_t number = 0; const NamedRuns* stream : hottest(own)) {
      if (!other.contains(stream->first))
        print_stream(out, *stream, fmt::format("hot chain {}:\n{:>35}", ++number, stream_figures(stream->second, all)));
    }
  };
  print_lone("old", before, all_before, after);
  print_lone("new", after, all_after, before);
}

}  // namespace sonde::features
