#include "profile/stacks/stack_folding.h"

#include <cmath>

#include <fmt/format.h>

#include "base/lines.h"

namespace sonde::profile {
namespace {

constexpr double largest_folded_total = 1e19;  // Within 64 bits.
constexpr double fraction_scale = 1000;

bool is_folded_comment(std::string_view line) { return line[0] == '#' && (line.size() == 1 || is_space(line[1])); }

// Removes the last word, if it is a count and not all that there is.
std::optional<double> take_count(std::string_view& line) {
  const size_t space = line.find_last_of(" \t");
  if (space == line.npos) return std::nullopt;
  const std::string_view word = line.substr(space + 1);
  const auto count = word.find_first_not_of("0123456789.eE+") == word.npos ? parse_real(word) : std::nullopt;
  if (count) line = trim(line.substr(0, space));
  return count;
}

struct FoldedShape {
  bool has_baseline = true;
  double scale = 1;  // Makes whole numbers of the counts.
};

Result<FoldedShape> check_folded(std::string_view text, std::string_view name) {
  FoldedShape shape;
  bool has_fractions[2] = {false, false};
  double totals[2] = {0, 0};
  const std::string what = fmt::format("cannot read '{}' as folded stacks", printable(name));
  size_t stacks = 0;
  for (LineReader lines(text); auto line = lines.next();) {
    if (is_folded_comment(*line)) continue;
    const std::string_view whole = *line;
    for (const int column : {0, 1}) {
      const std::optional<double> count = take_count(*line);
      if (!count && column == 0) {
        return fail(
            what, fmt::format("line {} does not end in a count: '{}'", lines.number(), printable(whole.substr(0, 60))),
            "give a recording, or lines such as 'main;parse;scan 42'");
      }
      shape.has_baseline &= count.has_value();
      totals[column] += count.value_or(0);
      has_fractions[column] |= count && *count != std::floor(*count);
    }
    ++stacks;
  }
  if (stacks == 0) return fail(what, "it holds no stacks");
  if (has_fractions[0] || (shape.has_baseline && has_fractions[1])) shape.scale = fraction_scale;
  if (!(std::max(totals[0], shape.has_baseline ? totals[1] : 0) * shape.scale < largest_folded_total))
    return fail(what, "its counts are too large to add up");
  return shape;
}

uint32_t folded_frame(std::string_view word, StackProfileBuilder& builder) {
  using Kind = StackFrame::Kind;
  if (word == waiting_frame.name) return builder.frame(waiting_frame);
  StackFrame frame;
  for (const StackFrame& marked :
       {StackFrame{.kind = Kind::kernel}, {.kind = Kind::generated}, {.kind = Kind::waiting}, {.is_inlined = true}}) {
    const std::string_view mark = folded_mark(marked);
    if (word.size() <= mark.size() || !word.ends_with(mark)) continue;
    word.remove_suffix(mark.size());
    frame = marked;
    break;
  }
  const std::string name = word.empty() ? "[unknown]" : printable(word);
  frame.name = name;
  return builder.frame(frame);
}

}  // namespace

std::string_view folded_mark(const StackFrame& frame) {
  if (frame.kind == StackFrame::Kind::kernel) return "_[k]";
  if (frame.kind == StackFrame::Kind::generated) return "_[j]";
  if (frame.kind == StackFrame::Kind::waiting && frame.name != waiting_frame.name) return "_[w]";
  return frame.is_inlined ? "_[i]" : "";
}

Result<StackProfile> parse_folded(std::string_view text, std::string_view name) {
  const FoldedShape shape = SONDE_TRY(check_folded(text, name));
  StackProfileBuilder builder;
  builder.profile.origin.title = printable(name);
  builder.profile.events.push_back({.name = "samples", .scale = 1 / shape.scale});
  if (shape.has_baseline)
    builder.profile.events.push_back({.name = "samples", .is_baseline = true, .scale = 1 / shape.scale});
  builder.thread({});

  absl::flat_hash_map<std::string_view, uint32_t> frames;
  for (LineReader lines(text); auto line = lines.next();) {
    if (is_folded_comment(*line)) continue;
    const double counts[2] = {take_count(*line).value_or(0), shape.has_baseline ? take_count(*line).value_or(0) : 0};
    uint32_t node = 0;
    while (!line->empty()) {
      const std::string_view word = trim(take_until(*line, ';'));
      const auto [frame, is_new] = frames.try_emplace(word);
      if (is_new) frame->second = folded_frame(word, builder);
      node = builder.child(node, frame->second);
    }
    for (uint32_t event = 0; event < 2; ++event) {
      if (counts[event] == 0) continue;
      builder.profile.counts.push_back({.node = node,
                                        .event = event,
                                        .samples = static_cast<uint64_t>(std::ceil(counts[event])),
                                        .period = static_cast<uint64_t>(std::round(counts[event] * shape.scale))});
    }
  }
  return std::move(builder).finish();
}

}  // namespace sonde::profile
