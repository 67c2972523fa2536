// A flame graph that hangs from its root.
//
// The stacks are sorted and laid side by side by weight. Each column of the screen shows the stack that lies under its
// middle, and neighbours share a box as deep as their stacks agree. So drawing costs the same for any size of profile.
#include <cstring>

#include <fmt/format.h>

#include "base/text.h"
#include "tui/short_names.h"
#include "tui/views.h"

namespace sonde::tui {
namespace {

class FlameView : public View {
 public:
  explicit FlameView(Browser& browser) : browser_(browser), scene_(browser.scene()) {}

  std::string title() const override {
    return fmt::format("flame graph · {}{}{}", scene_.table_name(scene_.table_index), search_.empty() ? "" : " · /",
                       search_);
  }
  bool needs_stack_order() const override { return true; }

  void update() override {
    const std::vector<bool> is_zoomed = scene_.zoomed_paths();
    paths_.clear();
    starts_.assign(1, 0);
    for (const uint32_t path : scene_.loaded->stack_order()) {
      if (!is_zoomed[path] || scene_.profile().paths[path].weight.period == 0) continue;
      paths_.push_back(path);
      starts_.push_back(starts_.back() + scene_.profile().paths[path].weight.period);
    }
    zoom_ = find_trail(zoom_trail_);
    selected_ = find_trail(selected_trail_);
    if (selected_.begin >= zoom_.end || selected_.end <= zoom_.begin) selected_ = zoom_;
    count_matches();
  }

  // Downwards, it follows the heaviest callee.
  void move(int64_t lines) override {
    if (paths_.empty()) return;
    Box box = selected_;
    if (lines < 0) box = box_at(box.begin, std::max<int64_t>(0, static_cast<int64_t>(box.depth) + lines));
    for (; lines > 0; --lines) {
      std::optional<Box> heaviest;
      for (size_t at = std::max(box.begin, zoom_.begin); at < std::min(box.end, zoom_.end);) {
        const bool goes_on = stack(at).size() > box.depth;
        const Box child = goes_on ? box_at(at, box.depth + 1) : Box{at, at + 1};
        if (goes_on && (!heaviest || period(child) > period(*heaviest))) heaviest = child;
        at = child.end;
      }
      if (!heaviest) break;
      box = *heaviest;
    }
    select(box);
  }

  void draw(Canvas& canvas) override {
    if (paths_.empty()) {
      canvas.put(2, 1, "No stacks", Ink::faint);
      return;
    }
    width_ = canvas.width();
    const std::vector<size_t> columns = lay_columns();
    std::vector<size_t> shared(columns.size());  // With the column before.
    size_t deepest = 0;
    for (size_t x = 0; x < columns.size(); ++x) {
      if (x > 0) shared[x] = stack(columns[x]).shared_depth(stack(columns[x - 1]));
      deepest = std::max(deepest, stack(columns[x]).size());
    }
    // Some callees stay in sight below the selection.
    rows_.selected = std::min(deepest, selected_.depth + std::max(0, canvas.height() / 3));
    rows_.reveal(canvas.height(), deepest + 1);
    rows_.first = std::min(rows_.first, selected_.depth);
    for (int y = 0; y < canvas.height(); ++y) {
      const size_t depth = rows_.first + y;
      for (int x = 0, end = 0; x < width_; x = end) {
        for (end = x + 1; end < width_ && shared[end] >= depth;) ++end;
        if (stack(columns[x]).size() >= depth) draw_box(canvas, x, y, end - x, columns[x], depth);
      }
    }
  }

  std::string detail() const override {
    if (paths_.empty()) return {};
    const std::string matched = search_.empty() ? "" : fmt::format("{:.2f}% match · ", scene_.percent(matched_period_));
    const profile::Cell* cell = label();
    return fmt::format("{}{:.2f}% {}{}", matched, scene_.percent(period(selected_)),
                       cell ? fitted_name(*cell, width_ * 2 / 3) : "all",
                       cell && cell->code.dso ? " in " + printable(cell->code.dso->short_name()) : "");
  }

  std::string whole_name() const override { return label() ? cell_name(*label()) : ""; }

  std::vector<Binding> bindings() override {
    const auto zoom_in = [this] {
      zoom_ = selected_;
      zoom_trail_ = selected_trail_;
    };
    const auto zoom_out = [this] {
      if (zoom_.depth == 0) return browser_.close();
      zoom_trail_.clear();
      zoom_ = find_trail({});
    };
    const auto set_search = [this](const std::string& text) {
      search_ = trim(text);
      count_matches();
    };
    return {
        {{key::enter}, "Enter", "Zoom into this box", "zoom", zoom_in},
        {{key::escape, key::backspace}, "Esc", "Zoom out, or go back", zoom_.depth ? "zoom out" : "", zoom_out},
        {{key::left}, "← →", "Go to the box beside this one", "", [this] { move_sideways(false); }},
        {{key::right}, "", "", "", [this] { move_sideways(true); }},
        {{'a'},
         "a",
         "Annotate this function",
         "annotate",
         [this] {
           if (label()) browser_.annotate(label()->code);
         }},
        {{'x'},
         "x",
         "Show its callers and callees",
         "callers",
         [this] {
           if (label()) browser_.open_callers(*label());
         }},
        {{'/'},
         "/",
         "Mark the functions that hold some text",
         "search",
         [this, set_search] { browser_.ask({.label = "Search", .on_change = set_search}); }},
    };
  }

 private:
  // The stacks, among paths_, that have their first `depth` labels in common. At depth 0, that is all.
  struct Box {
    size_t begin = 0;
    size_t end = 0;
    size_t depth = 0;
  };

  RootedStack stack(size_t index) const { return {*scene_.loaded, paths_[index]}; }
  uint64_t period(const Box& box) const { return starts_[box.end] - starts_[box.begin]; }
  const profile::Cell& label_at(size_t index, size_t depth) const {
    return scene_.profile().labels[stack(index)[depth - 1]];
  }
  const profile::Cell* label() const {
    return selected_.depth == 0 ? nullptr : &label_at(selected_.begin, selected_.depth);
  }

  Box box_at(size_t index, size_t depth) const {
    const auto is_inside = [&](uint32_t path) {
      return RootedStack(*scene_.loaded, path).shared_depth(stack(index)) >= depth;
    };
    const auto middle = paths_.begin() + static_cast<ptrdiff_t>(index);
    return {static_cast<size_t>(std::partition_point(paths_.begin(), middle, std::not_fn(is_inside)) - paths_.begin()),
            static_cast<size_t>(std::partition_point(middle, paths_.end(), is_inside) - paths_.begin()), depth};
  }

  void select(const Box& box) {
    selected_ = box;
    selected_trail_.clear();
    for (size_t depth = 1; depth <= box.depth; ++depth)
      selected_trail_.push_back(cell_identity(label_at(box.begin, depth), 0));
  }

  // As far as the profile still has it.
  Box find_trail(std::span<const uint64_t> trail) const {
    Box box{0, paths_.size()};
    for (size_t at = 0; box.depth < trail.size() && at < box.end;) {
      if (stack(at).size() <= box.depth) {
        ++at;
      } else if (cell_identity(label_at(at, box.depth + 1), 0) == trail[box.depth]) {
        box = box_at(at, box.depth + 1);
      } else {
        at = box_at(at, box.depth + 1).end;
      }
    }
    return box;
  }

  std::vector<size_t> lay_columns() const {
    std::vector<size_t> columns(width_);
    for (int x = 0; x < width_; ++x) {
      const auto middle = static_cast<uint64_t>(static_cast<double>(period(zoom_)) * (x + 0.5) / width_);
      columns[x] = std::min<size_t>(std::ranges::upper_bound(starts_, starts_[zoom_.begin] + middle) - starts_.begin(),
                                    zoom_.end) -
                   1;
    }
    return columns;
  }

  void move_sideways(bool rightwards) {
    if (paths_.empty()) return;
    std::vector<size_t> columns = lay_columns();
    if (!rightwards) std::ranges::reverse(columns);
    const auto found = std::ranges::find_if(columns, [&](size_t index) {
      return (rightwards ? index >= selected_.end : index < selected_.begin) && stack(index).size() >= selected_.depth;
    });
    if (found != columns.end()) select(box_at(*found, selected_.depth));
  }

  void count_matches() {
    const std::vector<profile::Cell>& labels = scene_.profile().labels;
    matches_.assign(labels.size(), 0);
    matched_period_ = 0;
    if (search_.empty()) return;
    for (size_t i = 0; i < labels.size(); ++i)
      matches_[i] = ::strcasestr(labels[i].text.c_str(), search_.c_str()) != nullptr;
    for (const uint32_t index : paths_) {
      const profile::Path& path = scene_.profile().paths[index];
      if (std::ranges::any_of(scene_.profile().stacks[path.stack],
                              [&](profile::Label label) { return matches_[label] != 0; }))
        matched_period_ += path.weight.period;
    }
  }

  void draw_box(Canvas& canvas, int x, int y, int width, size_t index, size_t depth) const {
    Ink ink = Ink::flame;
    canvas.put(x, y, "▏");
    if (depth == 0) {
      canvas.put(x + 1, y, "all");
    } else {
      const profile::Cell& cell = label_at(index, depth);
      if (width > 2)
        canvas.put(x + 1, y, cell.is_unnamed ? fitted_name(cell, width - 1) : shorten_name(cell.text, width - 1));
      const auto shade =
          static_cast<Ink>(static_cast<size_t>(Ink::flame) + (cell_identity(cell, 0) >> 32) % flame_shades);
      ink = matches_[stack(index)[depth - 1]] ? Ink::flame_match : in_kernel(cell) ? Ink::flame_kernel : shade;
    }
    const bool is_selected = depth == selected_.depth && index >= selected_.begin && index < selected_.end;
    canvas.recolour(x, y, width, is_selected ? Ink::selected : ink);
  }

  Browser& browser_;
  const Scene& scene_;
  std::vector<uint32_t> paths_;
  std::vector<uint64_t> starts_;  // The period before each of them, and then that of all.
  Box zoom_;
  Box selected_;
  std::vector<uint64_t> zoom_trail_;  // What stands for each label down to the box, also in the next profile.
  std::vector<uint64_t> selected_trail_;
  ListCursor rows_;
  int width_ = 80;
  std::string search_;
  std::vector<uint8_t> matches_;  // By label.
  uint64_t matched_period_ = 0;
};

}  // namespace

std::unique_ptr<View> make_flame_view(Browser& browser) { return std::make_unique<FlameView>(browser); }

}  // namespace sonde::tui
