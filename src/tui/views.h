// The views that fill the screen. Each is made in the file of its name.
#pragma once
#include "profile/annotation/listing.h"
#include "tui/browser.h"

namespace sonde::tui {

std::unique_ptr<View> make_rows_view(Browser& browser);
std::unique_ptr<View> make_callers_view(Browser& browser, const profile::Cell& function);
std::unique_ptr<View> make_flame_view(Browser& browser);
std::unique_ptr<View> make_annotation_view(Browser& browser, profile::Listing listing);

}  // namespace sonde::tui
