#include "features/stat/counter_reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/text.h"

namespace sonde::features {
namespace {

// A lone counter gives its value and two times. A group gives its size, the two times, then each value and id.
constexpr size_t counter_head_words = 3;

// A child's copy of a group is incomplete for microseconds, unless the child is kept from its CPU just then.
constexpr int max_group_reads = 4;

// `group` holds the indexes of its events that are open, leader first. Each has its counters in the same order.
class CounterGroup {
 public:
  CounterGroup(kernel::Kernel& kernel, const events::OpenedEvents& opened, std::span<const size_t> group)
      : kernel_(kernel), opened_(opened), group_(group), words_(counter_head_words + 2 * (group.size() + 1)) {}

  Result<> read(events::Readings& readings) {
    const events::OpenedEvent& leader = opened_.events[group_.front()];
    for (size_t place = 0; place < leader.counters.size(); ++place) {
      const events::Counter& counter = leader.counters[place];
      const bool is_together = read_together(leader, counter);
      for (size_t member = 0; member < group_.size(); ++member) {
        const events::OpenedEvent& event = opened_.events[group_[member]];
        if (const auto read = is_together ? kernel::SysResult<>() : read_words(event.counters[place].fd); !read) {
          return fail_errno(fmt::format("cannot read the counter of {}", event.name), read.error());
        }
        const bool holds_group = is_together || (event.attr.read_format & perfdata::read_field::group);
        const uint64_t value = words_[holds_group ? counter_head_words + 2 * member : 0];
        readings.by_event[group_[member]].push_back({counter.cpu, counter.tid, value, words_[1], words_[2]});
      }
    }
    return {};
  }

 private:
  bool read_together(const events::OpenedEvent& leader, const events::Counter& counter) {
    if (leader.attr.read_format & perfdata::read_field::group) return read_words(counter.fd).has_value();
    for (int tries = 0; counter.group_reader && tries < max_group_reads; ++tries) {
      const auto read = read_words(counter.group_reader);
      if (read || read.error() != ECHILD) return read.has_value();
    }
    return false;
  }

  // A pinned event that found no counter reads as empty, and so shows as not counted.
  kernel::SysResult<> read_words(const UniqueFd& fd) {
    std::ranges::fill(words_, 0);
    return kernel_.read_counter(fd.get(), words_).map([](size_t) {});
  }

  kernel::Kernel& kernel_;
  const events::OpenedEvents& opened_;
  std::span<const size_t> group_;
  std::vector<uint64_t> words_;
};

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
  for (const std::vector<size_t>& group : groups) SONDE_TRY(CounterGroup(kernel, opened, group).read(readings));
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

}  // namespace sonde::features
