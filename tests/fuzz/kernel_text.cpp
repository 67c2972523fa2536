#include "base/lines.h"
#include "features/ftrace/traced_calls.h"
#include "features/sched/schedstat.h"
#include "fuzz/targets.h"

namespace sonde::fuzz {

void kernel_text(ByteSpan input) {
  for (LineReader lines(as_text(input)); const auto line = lines.next();) {
    if (const auto call = features::parse_traced_call(*line)) require(!call->function.empty());
    features::parse_lost_calls(*line);
  }
  const auto counters = features::Schedstat::parse(as_text(input));
  if (counters) require(counters->records().empty() == counters->places.empty() && !counters->domain_feature().empty());
}

}  // namespace sonde::fuzz
