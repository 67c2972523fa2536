#include "text/folded_text.h"

#include <array>
#include <cmath>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "base/text.h"
#include "profile/stacks/stack_folding.h"
#include "text/stack_text.h"

namespace sonde::text {
namespace {

// A line that ended in "worker 2 50" would be read as a comparison, of 2 with 50.
void join_final_number(std::string& name) {
  const size_t end = name.find_last_not_of(' ') + 1;
  const size_t space = end == 0 ? std::string::npos : name.rfind(' ', end - 1);
  if (space != std::string::npos && name.find_first_not_of("0123456789.eE+ ", space) == std::string::npos &&
      parse_real(trim(std::string_view(name).substr(space))))
    name[space] = '_';
}

// And one that started with "# " as a comment.
void join_leading_hash(std::string& name) {
  const size_t hash = name.find_first_not_of(' ');
  if (hash != std::string::npos && name[hash] == '#' && (hash + 1 == name.size() || name[hash + 1] == ' '))
    name.replace(hash + 1, 1, "_");
}

}  // namespace

void write_folded(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure,
                  bool marks_kinds) {
  absl::flat_hash_set<uint32_t> leaves;
  for (const profile::StackCount& count : profile.counts) leaves.insert(profile.nodes[count.node].frame);
  // A function has a frame for each of its files and lines, and all must keep one name.
  absl::flat_hash_set<std::string_view> last_names;
  for (const uint32_t frame : leaves) {
    if (frame < profile.frames.size()) last_names.insert(profile.frames[frame].name);
  }
  const auto name_of = [&](const profile::StackFrame& frame) {
    std::string name(frame.name);
    std::ranges::replace(name, ';', ':');  // Rust's array types have them.
    if (marks_kinds) name += profile::folded_mark(frame);
    if (last_names.contains(frame.name)) join_final_number(name);
    join_leading_hash(name);
    return name;
  };
  // Frames that the text cannot tell apart must share their lines.
  profile::StackProfileBuilder builder;
  std::vector<uint32_t> frames, nodes(profile.nodes.size());
  frames.reserve(profile.frames.size());
  for (const profile::StackFrame& frame : profile.frames) frames.push_back(builder.frame({.name = name_of(frame)}));
  for (size_t node = 1; node < nodes.size(); ++node)
    nodes[node] = builder.child(nodes[profile.nodes[node].parent], frames[profile.nodes[node].frame]);
  builder.profile.events = profile.events;
  builder.thread({});
  for (const profile::StackCount& count : profile.counts)
    builder.profile.counts.push_back({nodes[count.node], 0, count.event, 0, count.samples, count.period});
  const profile::StackProfile named = std::move(builder).finish();

  const bool is_comparison = std::ranges::any_of(named.events, &profile::StackEvent::is_baseline);
  const auto write_amount = [&](double amount) {
    out.print(" {:.{}f}", amount, std::abs(amount - std::round(amount)) < 0.0005 ? 0 : 3);
  };
  StackText text(named, ';', [](const profile::StackFrame& frame) { return std::string(frame.name); });
  for (auto count = named.counts.begin(); count != named.counts.end() && !out.failed();) {
    const uint32_t node = count->node;
    std::array<double, 2> amounts{};
    for (; count != named.counts.end() && count->node == node; ++count)
      amounts[named.events[count->event].is_baseline] += measure.of(*count);
    if (amounts[0] == 0 && amounts[1] == 0) continue;
    out.write(text.of(node));
    if (is_comparison) write_amount(amounts[1]);
    write_amount(amounts[0]);
    out.line();
  }
}

}  // namespace sonde::text
