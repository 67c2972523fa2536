// Boxes that open over a view.
#pragma once
#include <memory>

#include "tui/view.h"

namespace sonde::tui {

class Browser;

struct Choice {
  std::string text;
  std::function<void()> act;  // Runs once the menu has closed.
};

std::unique_ptr<View> make_menu(Browser& browser, std::string title, std::vector<Choice> choices, size_t selected = 0);
// Long lines are wrapped.
std::unique_ptr<View> make_text_box(Browser& browser, std::string title, std::string text);

}  // namespace sonde::tui
