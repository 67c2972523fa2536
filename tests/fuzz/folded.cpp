#include "features/flame/svg.h"
#include "fuzz/targets.h"
#include "profile/stacks/stack_folding.h"
#include "text/folded_text.h"
#include "web/page.h"

namespace sonde::fuzz {

// Whatever can be read as folded stacks can be drawn.
void folded(ByteSpan input) {
  const auto profile = profile::parse_folded(as_text(input), "stacks");
  if (!profile) return;
  const std::vector<profile::StackMeasure> measures = profile::list_measures(profile->events);
  Output out;
  text::write_folded(out, *profile, measures.front(), true);
  features::write_flame_svg(out, *profile, measures.front());
  web::write_page(out, *profile, measures, {});
}

}  // namespace sonde::fuzz
