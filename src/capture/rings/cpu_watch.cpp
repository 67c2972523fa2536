#include "capture/rings/cpu_watch.h"

#include <array>

#include "kernel/machine.h"

namespace sonde::capture {

bool CpuWatch::is_alive(Witness& witness) const {
  std::array<uint64_t, 2> words{};
  if (!kernel_.read_counter(witness.fd.get(), words)) return true;  // Then nothing tells.
  return std::exchange(witness.time_enabled, words[1]) != words[1];
}

std::vector<int> CpuWatch::newcomers() {
  perfdata::Attr attr{.type = perfdata::event_type::software, .config = perfdata::software_event::dummy};
  attr.read_format = perfdata::read_field::time_enabled;
  attr.exclude_kernel = attr.exclude_hv = 1;
  attr.size = perfdata::smallest_attr_size(attr);
  std::vector<int> cpus;
  std::map<int, Witness> online;
  for (const int cpu : kernel::online_cpus(kernel_)) {
    if (const auto known = witnesses_.find(cpu); known != witnesses_.end() && is_alive(known->second)) {
      online.insert(witnesses_.extract(known));
    } else {
      online[cpu].fd = kernel_.open_event(attr, {.cpu = cpu}).value_or(UniqueFd());
      cpus.push_back(cpu);
    }
  }
  witnesses_ = std::move(online);
  return cpus;
}

}  // namespace sonde::capture
