// How large the rings are, and how much stack `-g` can copy into them.
#pragma once
#include <optional>

#include "base/notes.h"
#include "events/plan.h"

namespace sonde::capture {

// The most that leaves room in a record for the sample's other fields.
constexpr uint32_t fullest_stack_copy = 63 << 10;
// Where a BPF program copies the stack, this much is left for when that finds no room.
constexpr uint32_t copy_beside_bpf = 8 << 10;

// On one busy CPU, of the events that copy stacks at a known rate.
double stack_copies_per_second(const events::Plan& plan);

// -m takes a number of pages, or a size with a unit, and rounds it up to a power of two.
// Where there is `trace_bytes`, a second size after a comma goes there.
cli::Option ring_size_option(std::optional<size_t>* bytes, std::optional<size_t>* trace_bytes = nullptr);

// The size of each ring's data when the user names none: what the plan needs, within the memory that may be locked.
size_t choose_ring_size(kernel::Kernel& kernel, const events::Plan& plan, size_t ring_count);

// The least that can hold the plan's largest sample.
size_t smallest_ring_size(const events::Plan& plan);

// Shrinks each copy of `fullest_stack_copy` bytes to what a ring can take. If that costs stack depth, returns a note
// that says so.
std::optional<std::string> fit_stack_copies(events::Plan& plan, size_t ring_bytes, bool ring_was_chosen);

// Makes rings that fill quickly wake their reader early.
void set_wakeup_marks(events::Plan& plan, size_t ring_bytes);

}  // namespace sonde::capture
