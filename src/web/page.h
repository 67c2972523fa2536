// The page that `flame` writes and `view` serves. One with a baseline is coloured by what changed.
#pragma once
#include "web/page_data.h"

namespace sonde::web {

// One file that needs nothing else, with the profile inside. It never holds source code.
void write_page(Output& out, const profile::StackProfile& profile, std::span<const profile::StackMeasure> measures,
                const PageStart& start);

// The same page without a profile, for which it asks its server.
void write_served_page(Output& out);

// For the text of an element or attribute, in HTML or XML. What XML cannot hold becomes U+FFFD.
std::string markup_text(std::string_view text);

}  // namespace sonde::web
