#include "analysis/stack_folding.h"
#include "fuzz/targets.h"
#include "output/export/exporters.h"
#include "output/flame/flame.h"

namespace sonde::fuzz {

// Whatever can be read as folded stacks can be drawn.
void folded(ByteSpan input) {
  const auto profile = analysis::parse_folded(as_text(input), "stacks");
  if (!profile) return;
  const std::vector<analysis::StackMeasure> measures = analysis::list_measures(profile->events);
  Output out;
  output::write_folded(out, *profile, measures.front(), true);
  output::write_flame_svg(out, *profile, measures.front());
  output::write_flame_page(out, *profile, measures, {});
}

}  // namespace sonde::fuzz
