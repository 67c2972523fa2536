#include "features/trace/trace_choice.h"

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"

namespace sonde::features {
namespace {

// The commas within an event's terms, or within a group, do not separate.
std::vector<std::string> split_trace_list(std::string_view text) {
  std::vector<std::string> words;
  bool in_terms = false, in_group = false;
  for (size_t start = 0, at = 0; at <= text.size(); ++at) {
    const char c = at < text.size() ? text[at] : ',';
    if (c == '/' && !trim(text.substr(start)).starts_with("mem:")) in_terms = !in_terms;
    if (c == '{' || c == '}') in_group = c == '{';
    if (c != ',' || ((in_terms || in_group) && at < text.size())) continue;
    if (const std::string_view word = trim(text.substr(start, at - start)); !word.empty()) words.emplace_back(word);
    start = at + 1;
  }
  return words;
}

Failure unknown_trace_word(const std::string& word, const tracepoints::SyscallTable& table) {
  return fail_usage(
      fmt::format("'{}' is neither a system call nor an event", printable(word)), {},
      did_you_mean(word, table.names(), "tracepoints are written as sched:sched_switch; see 'sonde list'"));
}

}  // namespace

Result<TraceChoice> choose_trace_events(const TraceRequests& requests, const tracepoints::SyscallTable& table,
                                        const IsEventName& is_event) {
  TraceChoice choice;
  tracepoints::SyscallSet excluded;
  for (const events::EventRequest& list : requests.lists) {
    const std::vector<std::string> words = split_trace_list(list.text);
    if (words.empty()) return fail_usage("-e names nothing", {}, "give system calls or events, as in -e openat,close");
    bool excludes = false, ends_with_event = false;
    for (std::string word : words) {
      if (word.starts_with('!')) {
        excludes = true;
        word = std::string(trim(std::string_view(word).substr(1)));
      }
      const tracepoints::SyscallSet calls = table.matching(word);
      (excludes ? excluded : choice.calls) |= calls;
      ends_with_event = calls.none();
      if (calls.any()) continue;
      if (word.find_first_of(":/{") == std::string::npos && !is_event(word)) return unknown_trace_word(word, table);
      if (excludes) {
        return fail_usage(fmt::format("cannot leave out '{}'", printable(word)), "'!' applies only to system calls",
                          "give events an -e of their own");
      }
      choice.events.push_back({word});
    }
    if (list.filter.empty()) continue;
    if (!ends_with_event) {
      return fail_usage("--filter needs a tracepoint before it", "system calls take no filter",
                        "filter the call's own tracepoint: -e syscalls:sys_enter_write --filter 'fd == 2'");
    }
    choice.events.back().filter = list.filter;
  }
  if (requests.major_faults) choice.events.push_back({"major-faults"});
  if (requests.minor_faults) choice.events.push_back({"minor-faults"});

  if (choice.calls.none() && requests.syscalls.value_or(excluded.any() || choice.events.empty())) choice.calls.set();
  choice.calls &= ~excluded;
  if (requests.syscalls == false) choice.calls.reset();
  if (choice.calls.none() && choice.events.empty()) {
    return fail_usage("nothing is left to trace", {}, "name system calls or events with -e, or page faults with -F");
  }
  return choice;
}

}  // namespace sonde::features
