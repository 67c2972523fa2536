// From a probe as it was typed to the definitions that the kernel takes.
#pragma once
#include "probe/syntax.h"
#include "probe/workspace.h"

namespace sonde::probe {

struct PlannedEvent {
  std::vector<kernel::DynamicEvent> definitions;  // One for each site, all with one name.
  std::string description;                        // "(on work:5 in /bin/app with n)"
  bool may_rename = false;                        // It is one of several that its request would give the same name.
  bool is_at_exits = false;                       // Its sites together stand for a return.
  std::optional<Error> obstacle;                  // Why it can be shown but not added.
};

Result<std::vector<PlannedEvent>> plan_events(Workspace& workspace, const TargetName& target, const Request& request);

// The name of an event on a function, unless it is given one.
std::string default_event_name(std::string_view function, const ProbePoint& place);

}  // namespace sonde::probe
