#include "text/record_counts.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::text {

void print_record_counts(Output& out, const perfdata::Metadata& metadata, const perfdata::RecordCounts& counts) {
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
    if (count == 0 || name.empty()) return;
    out.print("{:>20} events: {:10}  ({:4.1f}%)\n", name, count,
              100.0 * static_cast<double>(count) / static_cast<double>(total));
  };

  out.line("\nAggregated stats:");
  print_count("TOTAL", total);
  for (const auto& [type, count] : counts.by_type) print_share(record_type_name(type), count);
  print_share("UNKNOWN", unknown);

  for (size_t event = 0; event < counts.samples_by_event.size(); ++event) {
    const uint64_t samples = counts.samples_by_event[event], lost = counts.lost_samples_by_event[event];
    if (samples == 0 && lost == 0) continue;
    out.print("{} stats:\n", printable(metadata.events[event].name));
    print_count("SAMPLE", samples);
    print_count("LOST_SAMPLES", lost);
  }
}

}  // namespace sonde::text
