// One function, with those that call it above and those that it calls below.
#include <fmt/format.h>

#include "base/text.h"
#include "tui/views.h"

namespace sonde::tui {
namespace {

// A function, in terms that outlast a profile.
struct Centre {
  profile::CodeStart code;
  std::string name;
  bool is_inlined = false;

  explicit Centre(const profile::Cell& cell)
      : code(cell.code), name(cell.is_unnamed ? cell_name(cell) : cell.text), is_inlined(cell.is_inlined) {}

  // A label may have the source line after the name.
  bool is_named_by(const profile::Cell& label) const {
    if (label.is_inlined != is_inlined || label.code.dso != code.dso) return false;
    if (!is_inlined) return label.code == code;
    return label.text.starts_with(name) && (label.text.size() == name.size() || label.text[name.size()] == ' ');
  }
};

class CallersView : public View {
 public:
  CallersView(Browser& browser, const profile::Cell& function)
      : browser_(browser), scene_(browser.scene()), trail_{Centre(function)} {}

  std::string title() const override { return "callers and callees · " + scene_.table_name(scene_.table_index); }

  void update() override {
    zoomed_ = scene_.zoomed_paths();
    count();
  }

  void move(int64_t lines) override {
    place_.move(lines, lines_.size());
    if (!lines_.empty()) followed_ = identity(lines_[place_.selected]);
  }

  void draw(Canvas& canvas) override {
    canvas.put(0, 0, fmt::format("{:>9}{:>10}{:13}Function", "Of all", "Of this", ""));
    canvas.recolour(0, 0, canvas.width(), Ink::heading);
    if (lines_.empty()) canvas.put(2, 2, "No stack passes through " + trail_.back().name, Ink::faint);
    const int height = canvas.height() - 1;
    if (std::exchange(wants_centring_, false)) place_.centre(height);
    place_.reveal(height, lines_.size());
    for (int y = 1; y <= height && place_.first + y - 1 < lines_.size(); ++y) {
      draw_line(canvas, y, lines_[place_.first + y - 1]);
      if (place_.first + y - 1 == place_.selected) canvas.recolour(0, y, canvas.width() - 1, Ink::selected);
    }
    canvas.put_scroll_bar(1, place_.first, std::max(height, 0), lines_.size());
  }

  std::string detail() const override {
    if (lines_.empty()) return {};
    const Line& line = lines_[place_.selected];
    constexpr std::string_view meanings[] = {"where this one calls it", "in it and in all that it calls",
                                             "in its own code", "where it calls this one"};
    return fmt::format("{} {}", counted(line.weight.samples, "sample"), meanings[static_cast<size_t>(line.role)]);
  }

  std::string whole_name() const override { return selected() ? cell_name(*selected()) : ""; }

  std::vector<Binding> bindings() override {
    const auto go_to_selected = [this] {
      if (!selected() || trail_.back().is_named_by(*selected())) return;
      trail_.emplace_back(*selected());
      followed_.reset();
      count();
    };
    const auto go_back = [this] {
      if (trail_.size() == 1) return browser_.close();
      trail_.pop_back();
      followed_.reset();
      count();
    };
    return {{{key::enter, key::right, 'x'}, "Enter", "Put this function in the middle", "go to", go_to_selected},
            {{key::left, key::escape, key::backspace}, "←", "Return to the function before", "return", go_back},
            {{'a'}, "a", "Annotate this function", "annotate", [this] {
               if (selected()) browser_.annotate(selected()->code);
             }}};
  }

 private:
  enum class Role { caller, centre, self, callee };
  struct Line {
    Role role;
    uint32_t label;
    profile::Weight weight;
  };
  // The weights of one side, by label. A stack counts once for each, however often it recurses.
  struct Side {
    explicit Side(size_t labels) : weights(labels), last_paths(labels, UINT32_MAX) {}

    void add(uint32_t label, uint32_t path, const profile::Weight& weight) {
      if (std::exchange(last_paths[label], path) != path) weights[label] += weight;
    }

    std::vector<profile::Weight> weights;
    std::vector<uint32_t> last_paths;
  };

  const profile::Cell* selected() const {
    return lines_.empty() ? nullptr : &scene_.profile().labels[lines_[place_.selected].label];
  }
  uint64_t identity(const Line& line) const {
    return cell_identity(scene_.profile().labels[line.label], static_cast<uint64_t>(line.role));
  }

  void count() {
    const profile::Profile& profile = scene_.profile();
    std::vector<uint8_t> is_centre(profile.labels.size());
    std::ranges::transform(profile.labels, is_centre.begin(),
                           [&](const profile::Cell& label) { return trail_.back().is_named_by(label); });
    const auto own = static_cast<uint32_t>(std::ranges::find(is_centre, 1) - is_centre.begin());
    Side callers(is_centre.size()), callees(is_centre.size());
    profile::Weight self;
    total_ = {};
    for (uint32_t path = 0; path < profile.paths.size(); ++path) {
      if (!zoomed_[path]) continue;
      const RootedStack stack(*scene_.loaded, path);
      const profile::Weight& weight = profile.paths[path].weight;
      bool is_counted_already = false;
      for (size_t depth = 0; depth < stack.size(); ++depth) {
        if (!is_centre[stack[depth]]) continue;
        if (!std::exchange(is_counted_already, true)) total_ += weight;
        if (depth > 0) callers.add(stack[depth - 1], path, weight);
        if (depth + 1 < stack.size()) callees.add(stack[depth + 1], path, weight);
        if (depth + 1 == stack.size()) self += weight;
      }
    }
    lines_.clear();
    place_.selected = 0;
    if (total_.samples == 0 && total_.period == 0) return;
    // The heaviest on each side are next to the middle.
    append_side(callers, Role::caller);
    std::ranges::reverse(lines_);
    place_.selected = lines_.size();
    lines_.push_back({Role::centre, own, total_});
    if (self.period > 0) lines_.push_back({Role::self, own, self});
    append_side(callees, Role::callee);

    const auto found =
        std::ranges::find_if(lines_, [&](const Line& line) { return followed_ && identity(line) == *followed_; });
    wants_centring_ = found == lines_.end();
    if (!wants_centring_) place_.selected = found - lines_.begin();
  }

  void append_side(const Side& side, Role role) {
    const auto start = std::ssize(lines_);
    for (uint32_t label = 0; label < side.weights.size(); ++label) {
      if (side.last_paths[label] != UINT32_MAX) lines_.push_back({role, label, side.weights[label]});
    }
    std::ranges::stable_sort(lines_.begin() + start, lines_.end(), std::greater(),
                             [](const Line& line) { return line.weight.period; });
  }

  void draw_line(Canvas& canvas, int y, const Line& line) const {
    constexpr int bar_x = 20, bar_width = 7, role_x = 28;
    constexpr std::string_view roles[] = {"  ┌ from ", "▶ ", "  ├ ", "  ├ calls "};
    const double percent = scene_.percent(line.weight.period);
    const double share =
        total_.period ? static_cast<double>(line.weight.period) / static_cast<double>(total_.period) : 0;
    canvas.put(0, y, fmt::format("{:8.2f}%", percent), ink_of_percent(percent));
    canvas.put(9, y, fmt::format("{:9.2f}%", 100 * share));
    canvas.put_bar(bar_x, y, bar_width, share, ink_of_percent(percent));
    std::string role(roles[static_cast<size_t>(line.role)]);
    if (line.role == Role::caller && &line != &lines_.front()) role = "  ├ from ";
    if (line.role > Role::centre && &line == &lines_.back()) role = line.role == Role::self ? "  └ " : "  └ calls ";
    const int x = canvas.put(role_x, y, role, line.role == Role::centre ? Ink::accent : Ink::faint);
    if (line.role == Role::self) {
      canvas.put(x, y, "its own code", Ink::faint);
      return;
    }
    const profile::Cell& label = scene_.profile().labels[line.label];
    const Ink ink = line.role == Role::centre ? Ink::strong : in_kernel(label) ? Ink::kernel : Ink::plain;
    const int end = canvas.put(x, y, fitted_name(label, canvas.width() - 1 - x), ink);
    const std::string dso = label.code.dso ? printable(label.code.dso->short_name()) : "";
    if (const int dso_x = canvas.width() - 2 - text_width(dso); dso_x > end + 1) canvas.put(dso_x, y, dso, Ink::faint);
  }

  Browser& browser_;
  const Scene& scene_;
  std::vector<Centre> trail_;
  std::vector<bool> zoomed_;
  std::vector<Line> lines_;
  profile::Weight total_;
  ListCursor place_;
  std::optional<uint64_t> followed_;
  bool wants_centring_ = true;
};

}  // namespace

std::unique_ptr<View> make_callers_view(Browser& browser, const profile::Cell& function) {
  return std::make_unique<CallersView>(browser, function);
}

}  // namespace sonde::tui
