#include "command/recording/opening_features.h"

#include <fmt/format.h>

#include "capture/files/machine_features.h"
#include "capture/files/tracepoint_features.h"
#include "command/version.h"

namespace sonde::command {

Result<perfdata::Features> opening_features(const capture::Session& session, std::span<const perfdata::Event> stored,
                                            Context& context) {
  perfdata::Features features = capture::describe_machine(context.kernel);
  features.set_text(perfdata::Feature::version, fmt::format("7.2.sonde-{}", sonde_version));
  if (const auto groups = session.opened().groups(); !groups.empty()) features.set_groups(groups);
  capture::describe_event_needs(context.kernel, stored, features);
  SONDE_TRY(capture::describe_tracepoints(context.kernel, stored, features));
  return features;
}

}  // namespace sonde::command
