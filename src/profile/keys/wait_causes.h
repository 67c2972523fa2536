// What the kernel's frames tell of why a wait ended. Each function takes their names, the innermost first.
#pragma once
#include <span>
#include <string_view>

namespace sonde::profile {

enum class WaitCause { unknown, timer, disk, network, process, child, local_packet };

// From the frames of an interrupt that woke a thread. `local_packet` is one that the interrupted thread was sending.
WaitCause cause_of_interrupt(std::span<const std::string_view> functions);
// From the frames of the wait itself, for places where only one kind of thing is waited for.
WaitCause cause_waited_for(std::span<const std::string_view> functions);

}  // namespace sonde::profile
