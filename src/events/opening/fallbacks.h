// What to try when the kernel refuses an event, and what to say when nothing helps.
#pragma once
#include <span>

#include "events/opening/open.h"
#include "events/pmu.h"

namespace sonde::events {

struct Refusal {
  kernel::Kernel& kernel;
  PmuSet& pmus;
  std::span<OpenedEvent> group;
  OpenedEvent& event;  // One of the group.
  kernel::EventTarget place;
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

// Makes the events stand alone, but for those that cannot do without their leader, which move next to it. False if that
// changes nothing.
bool break_up_if_weak(std::span<OpenedEvent> group);

// Whether the errno can mean that the machine lacks the event, rather than that something else is wrong.
bool means_unsupported(int error);

// Whether the event would open with the kernel's own clock.
bool is_refused_for_clock(const Refusal& refusal);

Error explain_refusal(const Refusal& refusal);

}  // namespace sonde::events
