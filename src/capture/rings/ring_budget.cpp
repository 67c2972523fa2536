#include "capture/rings/ring_budget.h"

#include <map>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/rings/ring.h"
#include "kernel/machine.h"
#include "perfdata/wait_sample.h"

namespace sonde::capture {
namespace {

constexpr size_t usual_ring_bytes = 512 << 10;
constexpr size_t busy_ring_bytes = 4 << 20;  // For events that fire on every occurrence, and so come in bursts.
constexpr size_t largest_ring_bytes = 16 << 20;
constexpr size_t all_rings_bytes = 256 << 20;
constexpr size_t largest_chosen_ring_bytes = 1 << 30;

// A ring must hold this much of a second's samples for its reader to keep up on a busy machine.
constexpr double min_ring_seconds = 0.015;
// Where memory allows, it also outlasts the pauses of a virtual CPU whose host is busy.
constexpr double ample_ring_seconds = 0.125;

constexpr uint32_t occurrence_stack_copy = 8 << 10;
constexpr uint32_t min_stack_copy = 1 << 10;
constexpr uint32_t other_sample_fields_bytes = 512;

bool copies_stack(const perfdata::Attr& attr) { return attr.samples(perfdata::sample_field::stack_user); }

// On one busy CPU. Unknown for an event that fires on every occurrence of something, or on every so many.
std::optional<double> samples_per_second(const events::PlannedEvent& event) {
  const perfdata::Attr& attr = event.attr;
  const auto period = static_cast<double>(attr.sample_period);
  if (attr.freq || period == 0 || attr.is_dummy()) return attr.is_dummy() ? 0 : period;
  if (attr.type == perfdata::event_type::software && attr.config <= perfdata::software_event::task_clock) {
    return std::min(1e9 / period, 100'000.0);  // The kernel's timers fire no faster.
  }
  constexpr double fast_cpu_hertz = 4e9;
  const bool counts_cycles = attr.type == perfdata::event_type::hardware && static_cast<uint32_t>(attr.config) == 0;
  return counts_cycles ? std::optional(fast_cpu_hertz / period) : std::nullopt;
}

bool comes_in_bursts(const events::Plan& plan) {
  return !std::ranges::all_of(plan, [](const auto& event) { return samples_per_second(event).has_value(); });
}

uint32_t largest_stack_copy(const events::Plan& plan) {
  uint32_t largest = 0;
  for (const events::PlannedEvent& event : plan) {
    if (copies_stack(event.attr) && !event.attr.is_dummy()) largest = std::max(largest, event.attr.sample_stack_user);
  }
  return largest;
}

// A counter's interrupt is timed. Where it is slow, the kernel lowers perf_event_max_sample_rate for everyone, to the
// rate at which such interrupts would take a fifth of a CPU, and drops the samples beyond. This much can be copied
// without that falling below the rate in use, even from cold memory.
double copy_within_interrupt_budget(double rate) {
  constexpr double share_of_cpu = 0.2, seconds_without_copy = 2e-6, bytes_per_second = 2e9;
  return (share_of_cpu / std::max(rate, 1.0) - seconds_without_copy) * bytes_per_second;
}

uint32_t whole_kilobytes_to_copy(double bytes) {
  return static_cast<uint32_t>(std::clamp<double>(bytes, min_stack_copy, fullest_stack_copy)) / 1024 * 1024;
}

size_t lockable_bytes(kernel::Kernel& kernel) {
  if (kernel.credentials().may_lock_memory || kernel::read_sysctl(kernel, "perf_event_paranoid") == -1) {
    return all_rings_bytes;
  }
  const size_t per_cpu = kernel::read_sysctl(kernel, "perf_event_mlock_kb").value_or(516) << 10;
  return per_cpu * kernel::online_cpus(kernel).size() +
         std::min<uint64_t>(kernel.locked_memory_limit(), all_rings_bytes);
}

Result<size_t> parse_ring_size(std::string_view text) {
  constexpr std::string_view units = "bkmg";
  const size_t unit = text.empty() ? units.npos : units.find(lower_case(text).back());
  const auto count = parse_unsigned(text.substr(0, text.size() - (unit != units.npos)));
  const size_t scale = unit == units.npos ? page_size() : size_t{1} << 10 * unit;
  if (!count || *count == 0 || *count > largest_chosen_ring_bytes / scale) {
    return cli::bad_value("it is not a size between one page and 1G", "give pages, as 128, or a size, as 512K or 4M");
  }
  return std::bit_ceil(std::max(*count * scale, page_size()));
}

}  // namespace

// The forms that one event takes on a hybrid machine never share a CPU.
double stack_copies_per_second(const events::Plan& plan) {
  double everywhere = 0;
  std::map<std::vector<int>, double> by_cpus;
  for (const events::PlannedEvent& event : plan) {
    if (copies_stack(event.attr))
      (event.cpus ? by_cpus[*event.cpus] : everywhere) += samples_per_second(event).value_or(0);
  }
  double most = 0;
  for (const auto& [cpus, rate] : by_cpus) most = std::max(most, rate);
  return everywhere + most;
}

cli::Option ring_size_option(std::optional<size_t>* bytes, std::optional<size_t>* trace_bytes) {
  const auto set = [=](std::string_view text) -> Result<> {
    const size_t comma = trace_bytes ? text.find(',') : text.npos;
    if (comma != 0) *bytes = SONDE_TRY(parse_ring_size(text.substr(0, comma)));
    if (comma != text.npos) *trace_bytes = SONDE_TRY(parse_ring_size(text.substr(comma + 1)));
    return {};
  };
  return {
      'm', "mmap-pages=SIZE", cli::with_value(set),
      trace_bytes
          ? "The size of each of the kernel's buffers, in pages or as 512K or 4M; after a comma, of a hardware trace's"
          : "The size of each of the kernel's buffers, in pages or as 512K or 4M"};
}

size_t choose_ring_size(kernel::Kernel& kernel, const events::Plan& plan, size_t ring_count) {
  const double ample = stack_copies_per_second(plan) * largest_stack_copy(plan) * ample_ring_seconds;
  size_t wanted = std::bit_ceil(static_cast<size_t>(std::clamp<double>(ample, usual_ring_bytes, largest_ring_bytes)));
  if (comes_in_bursts(plan)) wanted = std::max(wanted, busy_ring_bytes);
  const auto copies_at_switches = [](const auto& event) {
    return event.name == perfdata::wait_event_name && copies_stack(event.attr);
  };
  if (std::ranges::any_of(plan, copies_at_switches)) wanted = largest_ring_bytes;
  const size_t share = lockable_bytes(kernel) / std::max<size_t>(ring_count, 1);
  const size_t allowed = std::bit_floor(std::max(share, 2 * page_size()) - page_size());
  // Where even the usual size seems too much, asking the kernel settles it.
  return std::min(wanted, std::max(allowed, usual_ring_bytes));
}

size_t smallest_ring_size(const events::Plan& plan) {
  return std::bit_ceil(std::max<size_t>(page_size(), largest_stack_copy(plan) + other_sample_fields_bytes));
}

std::optional<std::string> fit_stack_copies(events::Plan& plan, size_t ring_bytes, bool ring_was_chosen) {
  const double rate = stack_copies_per_second(plan);
  const double room = static_cast<double>(ring_bytes) / std::max(4.0, rate * min_ring_seconds);
  const uint32_t in_ring = whole_kilobytes_to_copy(room - other_sample_fields_bytes);
  const auto copies_in_interrupt = [](const auto& event) { return event.is_core && copies_stack(event.attr); };
  const uint32_t in_time = std::ranges::any_of(plan, copies_in_interrupt)
                               ? whole_kilobytes_to_copy(copy_within_interrupt_budget(rate))
                               : fullest_stack_copy;
  const uint32_t fitting = std::min(in_ring, in_time);

  bool has_shrunk = false;
  for (events::PlannedEvent& event : plan) {
    if (!copies_stack(event.attr) || event.attr.sample_stack_user != fullest_stack_copy) continue;
    const uint32_t wanted = samples_per_second(event) ? fullest_stack_copy : occurrence_stack_copy;
    event.attr.sample_stack_user = std::min(wanted, fitting);
    // Where the copy ends before the stack does, the kernel's frame pointer chain may take over.
    event.attr.exclude_callchain_user = 0;
    has_shrunk |= fitting < wanted && !event.attr.is_dummy();
  }
  if (!has_shrunk) return std::nullopt;
  if (in_time < in_ring) {
    return fmt::format(
        "-g copies only {} KB of each stack, as the kernel would throttle longer interrupts at this rate; "
        "for deeper stacks lower -F",
        fitting >> 10);
  }
  const std::string_view more_room =
      ring_was_chosen || ring_bytes >= largest_ring_bytes ? "raise -m" : "raise ulimit -l";
  return fmt::format("-g copies only {} KB of each stack, as the buffers hold {} KB; for deeper stacks {}{}",
                     fitting >> 10, ring_bytes >> 10, rate > 0 ? "lower -F or " : "", more_room);
}

void set_wakeup_marks(events::Plan& plan, size_t ring_bytes) {
  if (largest_stack_copy(plan) == 0 && !comes_in_bursts(plan)) return;
  for (events::PlannedEvent& event : plan) {
    event.attr.watermark = 1;
    event.attr.wakeup_events = ring_bytes / 4;
  }
}

}  // namespace sonde::capture
