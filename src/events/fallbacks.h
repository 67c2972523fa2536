// What to try when the kernel refuses an event, and what to say when nothing helps.
#pragma once
#include <span>

#include "events/open.h"
#include "events/pmu.h"

namespace sonde::events {

struct Refusal {
  kernel::Kernel& kernel;
  PmuSet& pmus;
  std::span<OpenedEvent> group;
  OpenedEvent& event;  // One of the group.
  kernel::Place place;
  int error = 0;
};

// What a fallback gave up. It is said only if the event then opens.
struct Concession {
  enum class Weight { detail, note };
  Weight weight = Weight::detail;
  std::string text;
};

// Takes the first step of the table that can help, after which the group is worth opening again.
std::optional<Concession> apply_fallback(const Refusal& refusal);

// Whether the errno can mean that the machine lacks the event, rather than that something else is wrong.
bool means_unsupported(int error);

Error explain_refusal(const Refusal& refusal);

}  // namespace sonde::events
