#include "capture/files/tracepoint_features.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "kernel/machine.h"
#include "perfdata/tracing_data.h"

namespace sonde::capture {
namespace {

// An event's name may have been changed or given modifiers, so a tracepoint is found by its number if need be.
std::optional<std::string> tracepoint_name_of(kernel::Kernel& kernel, const std::string& tracefs,
                                              const perfdata::Event& event) {
  const auto is_it = [&](std::string_view system, std::string_view name) {
    return kernel::read_number(kernel, fmt::format("{}/events/{}/{}/id", tracefs, system, name)) ==
           static_cast<int64_t>(event.attr.config);
  };
  std::string_view rest = event.name;
  const std::string_view system = take_until(rest, ':'), name = rest.substr(0, rest.find_first_of(":/"));
  if (is_it(system, name)) return fmt::format("{}:{}", system, name);
  for (const std::string& folder : kernel::names_in(kernel, tracefs + "/events")) {
    for (const std::string& entry : kernel::names_in(kernel, fmt::format("{}/events/{}", tracefs, folder))) {
      if (is_it(folder, entry)) return fmt::format("{}:{}", folder, entry);
    }
  }
  return std::nullopt;
}

}  // namespace

Result<> describe_tracepoints(kernel::Kernel& kernel, std::span<const perfdata::Event> events,
                              perfdata::Features& features) {
  const auto is_tracepoint = [](const perfdata::Event& event) {
    return event.attr.type == perfdata::event_type::tracepoint;
  };
  if (std::ranges::none_of(events, is_tracepoint)) return {};
  const std::string tracefs = SONDE_TRY(kernel::find_tracefs(kernel));
  std::vector<std::string> names;
  for (const perfdata::Event& event : events) {
    if (!is_tracepoint(event)) continue;
    const auto name = tracepoint_name_of(kernel, tracefs, event);
    if (!name) return fail(fmt::format("cannot describe tracepoint '{}'", event.name), "tracefs does not list it");
    names.push_back(*name);
  }
  const auto read = [&](const std::string& path) -> Result<std::string> {
    auto text = kernel.read_file(fmt::format("{}/{}", tracefs, path));
    if (!text) return fail_errno(fmt::format("cannot read {}/{}", tracefs, path), text.error());
    return *std::move(text);
  };
  features.set(perfdata::Feature::tracing_data,
               perfdata::encode_tracing_data(SONDE_TRY(perfdata::collect_tracing_data(names, read))));
  return {};
}

}  // namespace sonde::capture
