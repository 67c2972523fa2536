#include "support/made_up_kernel.h"

#include <fmt/format.h>

namespace sonde::testing {

std::string MadeUpKernel::kallsyms(const std::array<std::string_view, 4>& names) {
  std::string text = fmt::format("{:x} T _text\n", start);
  for (size_t i = 0; i < names.size(); ++i) text += fmt::format("{:x} T {}\n", start + 0x100 * (i + 1), names[i]);
  return text + fmt::format("{:x} T _etext\n", start + 0x500);
}

void MadeUpKernel::add_map(RecordingBuilder& built) {
  built.add(perfdata::MmapRecord{perfdata::CpuMode::kernel, -1, 0, start, 0x500, start, "[kernel.kallsyms]_text"}, {});
}

void MadeUpKernel::add_sample(RecordingBuilder& built, perfdata::Origin origin, std::vector<uint64_t> stack,
                              uint64_t period, size_t event, perfdata::Sample sample) {
  static_cast<perfdata::Origin&>(sample) = origin;
  sample.misc = static_cast<uint16_t>(perfdata::CpuMode::kernel);
  sample.ip = stack.front();
  sample.period = period;
  stack.insert(stack.begin(), perfdata::chain_marker::kernel);
  sample.callchain = perfdata::Packed(stack);
  built.add(sample, event);
}

}  // namespace sonde::testing
