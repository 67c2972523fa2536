#include "commands/opening_features.h"

#include <fmt/format.h>

#include "capture/machine_features.h"
#include "capture/tracepoint_features.h"
#include "commands/version.h"

namespace sonde::commands {

Result<perfdata::Features> opening_features(const capture::Session& session, std::span<const perfdata::Event> stored,
                                            Context& context) {
  perfdata::Features features = capture::describe_machine(context.kernel);
  features.set_text(perfdata::Feature::version, fmt::format("7.2.sonde-{}", sonde_version));
  if (const auto groups = session.opened().groups(); !groups.empty()) features.set_groups(groups);
  capture::describe_event_needs(context.kernel, stored, features);
  SONDE_TRY(capture::describe_tracepoints(context.kernel, stored, features));
  return features;
}

}  // namespace sonde::commands
