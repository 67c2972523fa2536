#include "capture/counter_reader.h"

#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/text.h"

namespace sonde::capture {
namespace {

// A lone counter gives its value and two times. A group gives its size, the two times, then each value and id.
constexpr size_t counter_head_words = 3;

// `group` holds the indexes of its events that are open, leader first. Each has its counters in the same order.
Result<> read_counter_group(kernel::Kernel& kernel, const events::OpenedEvents& opened, std::span<const size_t> group,
                            events::Readings& readings) {
  const events::OpenedEvent& leader = opened.events[group.front()];
  const bool is_group = leader.attr.read_format & perfdata::read_field::group;
  std::vector<uint64_t> words(counter_head_words + 2 * group.size());
  for (const events::Counter& counter : leader.counters) {
    // A pinned event that found no counter reads as empty, and so shows as not counted.
    std::ranges::fill(words, 0);
    const auto size = kernel.read_counter(counter.fd.get(), words);
    if (!size) return fail_errno(fmt::format("cannot read the counter of {}", leader.name), size.error());
    for (size_t member = 0; member < group.size(); ++member) {
      const uint64_t value = words[is_group ? counter_head_words + 2 * member : 0];
      readings.by_event[group[member]].push_back({counter.cpu, counter.tid, value, words[1], words[2]});
    }
  }
  return {};
}

uint64_t ticks_as_ns(const std::vector<std::string_view>& words, size_t index) {
  const uint64_t ticks = index < words.size() ? parse_unsigned(words[index]).value_or(0) : 0;
  return ticks * (1'000'000'000 / ::sysconf(_SC_CLK_TCK));
}

}  // namespace

Result<events::Readings> read_counters(kernel::Kernel& kernel, const events::OpenedEvents& opened) {
  events::Readings readings;
  readings.by_event.resize(opened.events.size());
  std::vector<std::vector<size_t>> groups;
  for (size_t index = 0; index < opened.events.size(); ++index) {
    const events::OpenedEvent& event = opened.events[index];
    if (event.counters.empty()) continue;
    if (!event.is_member) groups.emplace_back();
    groups.back().push_back(index);
  }
  for (const std::vector<size_t>& group : groups) SONDE_TRY(read_counter_group(kernel, opened, group, readings));
  return readings;
}

CpuTimes read_cpu_times(kernel::Kernel& kernel, const events::Targets& targets) {
  CpuTimes times;
  for (const int tid : targets.threads) {
    // The fields after the thread's name, which may hold anything: 11 and 12 are its times, 13 and 14 its children's.
    const std::string text = kernel.read_file(fmt::format("/proc/{0}/task/{0}/stat", tid)).value_or("");
    const auto words = split_list(std::string_view(text).substr(text.rfind(')') + 1), ' ');
    const bool counts_children = targets.inherit && tid == targets.threads.front();
    times.user_ns += ticks_as_ns(words, 11) + (counts_children ? ticks_as_ns(words, 13) : 0);
    times.system_ns += ticks_as_ns(words, 12) + (counts_children ? ticks_as_ns(words, 14) : 0);
  }
  if (!targets.threads.empty()) return times;
  const std::string text = kernel.read_file("/proc/stat").value_or("");
  for (LineReader lines(text); const auto line = lines.next();) {
    const auto words = split_list(*line, ' ');
    const auto cpu = words.front().starts_with("cpu") ? parse_signed(words.front().substr(3)) : std::nullopt;
    if (!cpu || !std::ranges::binary_search(targets.cpus, *cpu)) continue;
    times.user_ns += ticks_as_ns(words, 1) + ticks_as_ns(words, 2);
    times.system_ns += ticks_as_ns(words, 3);
  }
  return times;
}

}  // namespace sonde::capture
