// The grammar of -e, which needs no knowledge of the machine. Columns count from 0.
//
//   list  = item {"," item}
//   item  = event | [NAME] "{" event {"," event} "}" [":" MODIFIERS]
//   event = NAME [":" MODIFIERS] | NAME "/" [term {"," term}] "/" [[":"] MODIFIERS]
//   term  = NAME ["=" VALUE]
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace sonde::events {

struct Term {
  std::string name;
  std::optional<std::string> value;
  size_t column = 0;
};

struct WrittenEvent {
  std::string text;  // All of it.
  std::string name;  // May hold colons, as a tracepoint's does. A breakpoint's is "mem:ADDRESS[/LENGTH][:ACCESS]".
  bool has_slashes = false;
  std::vector<Term> terms;
  std::string modifiers;
  size_t column = 0;
};

// A group, or one event.
struct WrittenItem {
  bool is_group = false;
  std::string name;
  std::string modifiers;
  std::vector<WrittenEvent> events;
};

constexpr std::string_view modifier_letters = "ukhIGHpPSDWeXbR";

Result<std::vector<WrittenItem>> parse_event_list(std::string_view text);

// The terms of a PMU's alias, such as "event=0x3c,umask=1".
Result<std::vector<Term>> parse_terms(std::string_view text);

// An error that shows the text, with a mark under the column.
Failure fail_at(std::string_view text, size_t column, std::string what, std::string why, std::string_view remedy = {});

}  // namespace sonde::events
