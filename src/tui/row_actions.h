// The table's keys that change what the whole browser is about: zooming and sorting.
#pragma once
#include "tui/browser.h"

namespace sonde::tui {

// Into the row's value of the first of `keys` that is a column. If none is, into the value of the first key that has
// most of the row's samples. Zooms out again if that key has been zoomed into.
void toggle_zoom(Browser& browser, const profile::Row* row, std::span<const std::string_view> keys);
void toggle_kernel_zoom(Browser& browser);
// Undoes the latest zoom. False if there is none.
bool zoom_out(Browser& browser);

// `on_change` is called once the profile is in the new order.
void open_sort_menu(Browser& browser, const std::function<void()>& on_change);

// Between Children and Self.
void toggle_ranking(Browser& browser, const std::function<void()>& on_change);
void ask_for_times(Browser& browser);

}  // namespace sonde::tui
