// Which events count the same thing: on the kinds of CPU of one hybrid machine, or in two recordings.
#pragma once
#include <span>
#include <string>
#include <vector>

#include "perfdata/event.h"

namespace sonde::profile {

// "cpu_core" for "cpu_core/cycles/P". Empty for an event that is not of one kind of CPU.
std::string_view core_kind_of(std::string_view name);
// "cpu_core/cycles/P" gives "cycles:P".
std::string without_core_kind(std::string_view name);
// "cycles:u", "cycles/period=9/u", "cpu/cycles/u" and "cpu_atom/cycles/" all give "cycles", and both timers
// "cpu-clock".
std::string counter_name(std::string_view name);

// A hybrid machine has each event once for each kind of CPU. Only together do they cover a program.
struct WholeEvent {
  uint32_t first = 0;  // The first of its parts, which stands for them all.
  std::string name;
};
// By event. One without such partners is whole by itself.
std::vector<WholeEvent> join_core_kinds(std::span<const std::string> names);
std::vector<WholeEvent> join_core_kinds(std::span<const perfdata::Event> events);

// Whose code an event samples.
struct SampledModes {
  bool user = true;
  bool kernel = true;

  // Waits are whole, whatever their event may not see.
  static SampledModes of(const perfdata::Event& event);
  static SampledModes of_name(std::string_view name);
  bool operator==(const SampledModes&) const = default;
  SampledModes operator&(SampledModes other) const { return {user && other.user, kernel && other.kernel}; }
  bool empty() const { return !user && !kernel; }
  bool has(bool is_kernel) const { return is_kernel ? kernel : user; }
  // The name of an event, with a modifier for these if it needs one and has none.
  std::string marked(std::string_view name) const;
};

}  // namespace sonde::profile
