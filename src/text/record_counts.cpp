#include "text/record_counts.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::text {

void print_record_counts(Output& out, const perfdata::Metadata& metadata, const perfdata::RecordCounts& counts,
                         bool skips_empty) {
  uint64_t total = 0;
  uint64_t unknown = 0;
  for (const auto& [type, count] : counts.by_type) {
    total += count;
    if (record_type_name(type).empty()) unknown += count;
  }
  const auto print_count = [&](std::string_view name, uint64_t count) {
    if (count > 0) out.print("{:>20} events: {:10}\n", name, count);
  };
  const auto print_share = [&](std::string_view name, uint64_t count) {
    if (name.empty()) return;
    out.print("{:>20} events: {:10}  ({:4.1f}%)\n", name, count,
              100.0 * static_cast<double>(count) / static_cast<double>(std::max<uint64_t>(total, 1)));
  };

  out.line("\nAggregated stats:");
  print_count("TOTAL", total);
  constexpr uint32_t named_types = 128;
  auto by_type = counts.by_type;
  for (uint32_t type = 0; type < named_types && !skips_empty; ++type) by_type.try_emplace(perfdata::RecordType{type});
  for (const auto& [type, count] : by_type) {
    if (count > 0 || !skips_empty) print_share(record_type_name(type), count);
  }
  if (unknown > 0) print_share("UNKNOWN", unknown);

  for (size_t event = 0; event < counts.samples_by_event.size(); ++event) {
    const uint64_t samples = counts.samples_by_event[event], lost = counts.lost_samples_by_event[event];
    if (samples == 0 && lost == 0 && skips_empty) continue;
    out.print("{} stats:\n", printable(metadata.events[event].name));
    print_count("SAMPLE", samples);
    print_count("LOST_SAMPLES", lost);
  }
}

}  // namespace sonde::text
