// One thing that the browser can show. Its table of keys also makes its help and the hints at the foot of the screen.
#pragma once
#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "tui/canvas.h"

namespace sonde::tui {

// A character, or one of these.
using Key = int32_t;
namespace key {
constexpr Key tab = '\t', enter = '\n', escape = 27, backspace = 127;
constexpr Key up = -1, down = -2, left = -3, right = -4, page_up = -5, page_down = -6, home = -7, end = -8;
constexpr Key back_tab = -9, f1 = -10;
}  // namespace key

struct Binding {
  std::vector<Key> keys;
  std::string_view label;  // The keys, in words.
  std::string_view help;   // Empty to leave it out of the help.
  std::string_view hint;   // A word for the foot of the screen, or empty.
  std::function<void()> act;
};

class View {
 public:
  virtual ~View() = default;

  virtual std::string title() const = 0;
  // The browser has another profile, event or zoom. Nothing of the earlier profile may be looked at any more.
  virtual void update() {}
  virtual void draw(Canvas& canvas) = 0;
  virtual std::vector<Binding> bindings() = 0;
  // Moves the selection by so many lines, as far as there are any.
  virtual void move(int64_t lines) = 0;

  virtual std::string detail() const { return {}; }      // A line about what is selected.
  virtual std::string whole_name() const { return {}; }  // Of what is selected.
  virtual bool is_popup() const { return false; }        // It is drawn over the view before it.
  virtual bool needs_stack_order() const { return false; }
};

// The selected line of a list, and the first one that shows.
struct ListCursor {
  size_t selected = 0;
  size_t first = 0;

  void move(int64_t lines, size_t count) {
    selected = std::max<int64_t>(0, std::min(static_cast<int64_t>(selected) + lines, static_cast<int64_t>(count) - 1));
  }
  void centre(int height) { first = selected - std::min<size_t>(selected, std::max(0, height / 2)); }
  // Scrolls as little as shows the selected line.
  void reveal(int height, size_t count) {
    const size_t shown = std::max(height, 1);
    move(0, count);
    first = std::min({first, selected, count - std::min(count, shown)});
    if (selected >= first + shown) first = selected + 1 - shown;
  }
};

}  // namespace sonde::tui
