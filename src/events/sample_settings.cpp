#include "events/sample_settings.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"
#include "events/settings.h"
#include "perfdata/attr.h"

namespace sonde::events {
namespace {

// Each name's place is its bit. A dash holds the place of one that cannot be asked for.
constexpr std::string_view branch_kind_names =
    "u k hv any any_call any_ret ind_call abort_tx in_tx no_tx cond stack ind_jmp call no_flags no_cycles save_type "
    "hw_index priv counter";
constexpr std::string_view x86_register_names =
    "ax bx cx dx si di bp sp ip flags cs ss - - - - r8 r9 r10 r11 r12 r13 r14 r15";
constexpr std::string_view arm64_register_names =
    "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 lr "
    "sp pc";

// The kernel takes multiples of 8 that fit a record.
constexpr uint64_t largest_stack_copy = 65528;

Result<uint64_t> parse_bit_names(std::string_view text, std::string_view names, std::string_view noun) {
  const std::vector<std::string_view> by_bit = split_list(names, ' ');
  std::vector<std::string> known;
  for (const std::string_view name : by_bit) {
    if (name != "-") known.emplace_back(name);
  }
  std::vector<std::string_view> wanted = split_list(text);
  if (wanted.empty()) wanted.assign(known.begin(), known.end());
  uint64_t bits = 0;
  for (const std::string_view word : wanted) {
    const std::string name = lower_case(word);
    if (!std::ranges::count(known, name)) {
      return cli::bad_value(fmt::format("'{}' is not a {}", word, noun),
                            did_you_mean(name, known, fmt::format("there are {}", fmt::join(known, " "))));
    }
    bits |= uint64_t{1} << (std::ranges::find(by_bit, name) - by_bit.begin());
  }
  return bits;
}

}  // namespace

Result<uint64_t> parse_branch_kinds(std::string_view text) {
  namespace kind = perfdata::branch_kind;
  const uint64_t kinds =
      SONDE_TRY(parse_bit_names(split_list(text).empty() ? "any" : text, branch_kind_names, "kind of branch"));
  return kinds & ~(kind::user | kind::kernel | kind::hv) ? kinds : kinds | kind::any;
}

Result<uint64_t> parse_registers(std::string_view architecture, std::string_view names) {
  return parse_bit_names(names, architecture == "aarch64" ? arm64_register_names : x86_register_names, "register");
}

Result<CallGraph> parse_call_graph(std::string_view text) {
  const std::string mode = lower_case(trim(take_until(text, ',')));
  const std::string_view size = trim(text);
  const auto number = [&](std::string_view noun, uint64_t largest) -> Result<uint64_t> {
    const uint64_t value = parse_unsigned(size).value_or(0);
    if (value >= 1 && value <= largest) return value;
    return cli::bad_value(fmt::format("the number of {} must be between 1 and {}", noun, largest));
  };
  CallGraph graph;
  if (mode == "fp") {
    graph.mode = CallGraph::Mode::fp;
    if (size.ends_with("defer")) return cli::bad_value("recording deferred call chains is not supported");
    if (!size.empty()) graph.max_frames = SONDE_TRY(number("frames", UINT16_MAX));
  } else if (mode == "dwarf") {
    graph.mode = CallGraph::Mode::dwarf;
    if (!size.empty()) graph.stack_bytes = align_up(SONDE_TRY(number("bytes", largest_stack_copy)), 8);
  } else if (mode == "lbr" || mode == "no") {
    graph.mode = mode == "lbr" ? CallGraph::Mode::lbr : CallGraph::Mode::none;
    if (!size.empty()) return cli::bad_value(fmt::format("'{}' takes no size", mode));
  } else {
    return cli::bad_value(fmt::format("'{}' is not a way to record stacks", mode), "use fp, dwarf or lbr");
  }
  return graph;
}

}  // namespace sonde::events
