// The table of a profile, whose rows open onto their stacks.
#include <cstring>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/quantities.h"
#include "tui/outline.h"
#include "tui/popups.h"
#include "tui/row_actions.h"
#include "tui/views.h"

namespace sonde::tui {
namespace {

constexpr std::string_view thread_keys[] = {"pid", "tgid", "comm"};
constexpr std::string_view dso_keys[] = {"dso"};
constexpr std::string_view cpu_keys[] = {"socket", "cpu"};

class RowsView : public View {
 public:
  explicit RowsView(Browser& browser)
      : browser_(browser), scene_(browser.scene()), style_(browser.settings().style), outline_(scene_, style_) {}

  std::string title() const override {
    std::string text = scene_.table_name(scene_.table_index);
    if (!browser_.source().live()) text += fmt::format(" · {} samples", brief_count(scene_.table().samples));
    return search_.empty() ? text : fmt::format("{} · /{}", text, search_);
  }

  void update() override {
    std::vector<const profile::Row*> rows = scene_.zoomed_rows();
    if (!search_.empty()) keep_matches(rows);
    totals_.totals = scene_.table().totals;
    if (is_relative_) std::ranges::fill(totals_.totals, profile::Weight());
    for (size_t member = 0; is_relative_ && member < totals_.totals.size(); ++member) {
      for (const profile::Row* row : rows) totals_.totals[member] += row->measures[member].self;
    }
    const auto metric = scene_.layout().has_children() ? profile::Metric::children : profile::Metric::overhead;
    if (style_.min_percent > 0 && !style_.hierarchy)
      std::erase_if(rows, [&](const profile::Row* row) {
        return text::percent_of(row->measures, metric, totals_) < style_.min_percent;
      });
    rows.resize(std::min(rows.size(), browser_.settings().max_rows));
    outline_.set_rows(rows);
    columns_.reset();
  }

  void move(int64_t lines) override { outline_.move(lines); }

  void draw(Canvas& canvas) override {
    if (!columns_ || std::exchange(width_, canvas.width()) != canvas.width()) fit_columns(canvas.width());
    int y = 0;
    if (shows_headings_) columns_->draw_headings(canvas, y++);
    const int first_y = y;
    const std::vector<Outline::Cursor> places = outline_.screenful(canvas.height() - y);
    if (places.empty()) {
      canvas.put(2, y + 1, scene_.table().rows.empty() ? "No samples" : "No rows match", Ink::faint);
      return;
    }
    for (const Outline::Cursor place : places) {
      const std::string_view marker = !outline_.can_open(place) ? " " : outline_.is_open(place) ? "▾" : "▸";
      if (const StackTree::Line* line = outline_.stack_line(place)) {
        draw_stack_line(canvas, y, *line, marker);
      } else {
        canvas.put(0, y, marker, Ink::accent);
        columns_->draw(canvas, y, outline_.entries()[place.entry], totals_);
      }
      if (place == outline_.selected()) canvas.recolour(0, y, canvas.width() - 1, Ink::selected);
      ++y;
    }
    canvas.put_scroll_bar(first_y, places.front().entry, places.back().entry + 1 - places.front().entry,
                          outline_.entries().size());
  }

  std::string detail() const override {
    const profile::Cell* cell = function();
    if (!cell || !cell->code.dso) return {};
    return fmt::format("{} in {}", fitted_name(*cell, width_ / 2), printable(cell->code.dso->path()));
  }

  std::string whole_name() const override {
    if (outline_.entries().empty()) return {};
    if (const StackTree::Line* line = outline_.stack_line(outline_.selected()))
      return cell_name(scene_.profile().labels[line->label]);
    std::string text;
    for (size_t key = 0; key < row()->cells.size(); ++key)
      text +=
          fmt::format("{}: {}\n", trim(scene_.layout().keys[key].heading), trim(cell_name(scene_.cell(*row(), key))));
    return text;
  }

  std::vector<Binding> bindings() override {
    const auto toggle = [this] { outline_.set_open(!outline_.is_open(outline_.selected())); };
    const auto toggle_entry = [this] { outline_.set_entry_open(!outline_.is_open({outline_.selected().entry})); };
    const auto zoom = [this](std::span<const std::string_view> keys) {
      return [this, keys] { toggle_zoom(browser_, row(), keys); };
    };
    const auto switched = [this](bool& setting) {
      return [this, &setting] {
        setting = !setting;
        update();
      };
    };
    const bool has_stacks = scene_.loaded->query.graphs;
    return {
        {{'a'}, "a", "Annotate the function: its instructions and source", "annotate", [this] { annotate(); }},
        {{'x'}, "x", "Show its callers and callees", has_stacks ? "callers" : "", [this] { show_callers(); }},
        {{'g'}, "g", "Draw the flame graph", has_stacks ? "flame" : "", [this] { browser_.open_flame_graph(); }},
        {{'s'},
         "s",
         "Sort by other keys",
         "sort",
         [this] { open_sort_menu(browser_, [this] { outline_.select_first(); }); }},
        {{'r'},
         "r",
         "Rank by Self, or by Children again",
         "",
         [this] { toggle_ranking(browser_, [this] { outline_.select_first(); }); }},
        {{'T'}, "T", "Show only a range of time", "", [this] { ask_for_times(browser_); }},
        {{'/'}, "/", "Show only the rows that hold some text", "search", [this] { search(); }},
        {{key::enter},
         "Enter",
         "Open or close stacks; else as m",
         "",
         [this, toggle] { outline_.can_open(outline_.selected()) ? toggle() : open_menu(); }},
        {{'+'}, "+ → ←", "Open or close one level", "", toggle},
        {{key::right},
         "",
         "",
         "",
         [this] { outline_.is_open(outline_.selected()) ? outline_.move(1) : outline_.set_open(true); }},
        {{key::left, '-'}, "", "", "", [this] { go_outwards(); }},
        {{'e'}, "e c", "Open, or close, all the stacks of this row", "", toggle_entry},
        {{'c'}, "", "", "", [this] { outline_.set_entry_open(false); }},
        {{'E'}, "E C", "Open, or close, those of every row", "", [this] { outline_.set_all_open(true); }},
        {{'C'}, "", "", "", [this] { outline_.set_all_open(false); }},
        {{'t'}, "t", "Zoom into the thread, or out again", "thread", zoom(thread_keys)},
        {{'d'}, "d", "Zoom into the program or library, or out again", "library", zoom(dso_keys)},
        {{'k'}, "k", "Zoom into the kernel, or out again", "", [this] { toggle_kernel_zoom(browser_); }},
        {{'S'}, "S", "Zoom into the socket or CPU, or out again", "", [this] { zoom_into_cpu(); }},
        {{key::escape, key::backspace}, "Esc", "Undo the search, or the latest zoom", "", [this] { widen(); }},
        {{'m'}, "m", "Show what can be done with this row", "", [this] { open_menu(); }},
        {{'F'}, "F", "Percentages of all samples, or of the rows shown", "", switched(is_relative_)},
        {{'L'}, "L", "Leave out the rows below a percentage", "", [this] { ask_limit(); }},
        {{'H'}, "H", "Hide or show the headings", "", switched(shows_headings_)},
        {{'>'}, "< >", "Scroll through the columns", "", [this] { scroll_columns(1); }},
        {{'<'}, "", "", "", [this] { scroll_columns(-1); }},
        {{'i'},
         "i",
         "Describe the recording and its machine",
         "",
         [this] { browser_.open(make_text_box(browser_, "Header", browser_.settings().header)); }},
    };
  }

 private:
  const profile::Row* row() const {
    return outline_.entries().empty() ? nullptr : outline_.entries()[outline_.selected().entry].row;
  }

  // The cell that names the selected function, or null.
  const profile::Cell* function() const {
    if (!row()) return nullptr;
    if (const StackTree::Line* line = outline_.stack_line(outline_.selected()))
      return &scene_.profile().labels[line->label];
    const std::span<const size_t> nested = outline_.nested_keys();
    const auto known =
        nested.first(std::min<size_t>(nested.size(), outline_.entries()[outline_.selected().entry].level + 1));
    for (const std::string_view name : {"symbol", "symoff", "srcline", "symbol_from", "symbol_to"}) {
      const auto key = scene_.layout().find_key(name);
      if (key && (nested.empty() || std::ranges::count(known, *key))) return &scene_.cell(*row(), *key);
    }
    return nullptr;
  }

  const profile::Cell* needed_function() {
    if (row() && !function()) browser_.say("This row is not of one function; s sorts by function");
    return function();
  }
  void annotate() {
    if (const profile::Cell* cell = needed_function()) browser_.annotate(cell->code);
  }
  void show_callers() {
    if (const profile::Cell* cell = needed_function()) browser_.open_callers(*cell);
  }

  void zoom_into_cpu() {
    if (!std::ranges::count(browser_.source().counted_keys(), "cpu"))
      return browser_.say("The samples do not say which CPU they are from");
    toggle_zoom(browser_, row(), std::span(cpu_keys).subspan(!scene_.layout().find_key("socket")));
  }

  // Each distinct name is searched once.
  void keep_matches(std::vector<const profile::Row*>& rows) const {
    std::vector<size_t> keys;
    std::vector<std::vector<int8_t>> matches;
    const std::optional<size_t> symbol = scene_.layout().find_key("symbol");
    for (size_t key = 0; key < scene_.layout().keys.size(); ++key) {
      if (symbol && key != *symbol) continue;
      keys.push_back(key);
      matches.emplace_back(scene_.profile().cells[key].size(), -1);
    }
    const bool may_be_address = search_.find_first_not_of("0123456789abcdefx") == std::string::npos;
    std::erase_if(rows, [&](const profile::Row* row) {
      for (size_t i = 0; i < keys.size(); ++i) {
        int8_t& match = matches[i][row->cells[keys[i]]];
        const profile::Cell& cell = scene_.cell(*row, keys[i]);
        if (match < 0)
          match = cell.is_unnamed ? may_be_address && cell_name(cell).find(search_) != std::string::npos
                                  : ::strcasestr(cell.text.c_str(), search_.c_str()) != nullptr;
        if (match) return false;
      }
      return true;
    });
  }

  void set_search(std::string_view text) {
    search_ = trim(text);
    if (!search_.empty()) outline_.select_first();
    update();
  }
  void search() {
    browser_.ask({.label = "Search", .on_change = [this](const std::string& text) { set_search(text); }});
    set_search({});
  }

  void widen() {
    if (!search_.empty()) return set_search({});
    if (!zoom_out(browser_)) browser_.say("q quits");
  }

  void go_outwards() {
    if (outline_.is_open(outline_.selected())) return outline_.set_open(false);
    if (!outline_.select_parent()) widen();
  }

  void ask_limit() {
    browser_.ask({"Least percentage", {}, [this](const std::string& text) {
                    const auto percent = cli::parse_percent(trim(text));
                    if (!percent) return browser_.say("That is not a percentage");
                    style_.min_percent = style_.graph.min_percent = *percent;
                    update();
                  }});
  }

  void scroll_columns(int step) {
    skipped_keys_ = std::max(0, std::min(skipped_keys_ + step, static_cast<int>(scene_.layout().keys.size()) - 1));
    columns_.reset();
  }

  // The row may change under a live menu, so its choices are keys.
  void open_menu() {
    const auto choice = [this](std::string text, Key pressed) {
      return Choice{std::move(text), [&browser = browser_, pressed] { browser.press(pressed); }};
    };
    outline_.move(0);
    std::vector<Choice> choices;
    if (const profile::Cell* cell = function()) {
      choices.push_back(choice("Annotate " + fitted_name(*cell, 50), 'a'));
      if (scene_.loaded->query.graphs) choices.push_back(choice("Show its callers and callees", 'x'));
    }
    const auto direction = [&](std::span<const std::string_view> keys) {
      return std::ranges::find_first_of(scene_.zooms, keys, {}, &Zoom::key) == scene_.zooms.end() ? "into" : "out of";
    };
    choices.push_back(choice(fmt::format("Zoom {} the thread", direction(thread_keys)), 't'));
    choices.push_back(choice(fmt::format("Zoom {} the program or library", direction(dso_keys)), 'd'));
    choices.push_back(choice("Show the whole name", 'w'));
    browser_.open(make_menu(browser_, "This row", std::move(choices)));
  }

  void fit_columns(int width) {
    constexpr size_t rows_measured = 200;
    text::ColumnStyle style = style_.columns;
    for (const Zoom& zoom : scene_.zooms) {
      const auto key = scene_.layout().find_key(zoom.key);
      if (key && style.hidden.size() + 1 < scene_.layout().keys.size()) style.hidden.push_back(*key);
    }
    const std::span<const TableLine> entries = outline_.entries();
    skipped_keys_ =
        std::max(0, std::min(skipped_keys_, static_cast<int>(scene_.layout().keys.size() - style.hidden.size()) - 1));
    columns_.emplace(scene_, style, outline_.nested_keys(), entries.first(std::min(entries.size(), rows_measured)),
                     skipped_keys_, width);
    width_ = width;
  }

  void draw_stack_line(Canvas& canvas, int y, const StackTree::Line& line, std::string_view marker) const {
    using Style = text::GraphStyle;
    // A deep tree keeps its innermost guides.
    int x = canvas.put(3, y, text_tail(line.guides, canvas.width() / 2), Ink::faint);
    x = canvas.put(x, y, marker, Ink::accent);
    const uint64_t whole =
        style_.graph.shape == Style::Shape::fractal ? line.parent_period : totals_.totals.front().period;
    const double percent = whole ? 100.0 * static_cast<double>(line.weight.period) / static_cast<double>(whole) : 0;
    const std::string figure =
        style_.graph.value == Style::Value::percent
            ? fmt::format("{:6.2f}% ", percent)
            : fmt::format("{:7} ",
                          style_.graph.value == Style::Value::count ? line.weight.samples : line.weight.period);
    if (line.starts_node) canvas.put(x, y, figure, ink_of_percent(percent));
    x += text_width(figure);
    const profile::Cell& label = scene_.profile().labels[line.label];
    canvas.put(x, y, fitted_name(label, canvas.width() - 1 - x), in_kernel(label) ? Ink::kernel : Ink::plain);
  }

  Browser& browser_;
  const Scene& scene_;
  text::ReportStyle style_;
  mutable Outline outline_;  // It works out stacks on demand.
  std::optional<RowColumns> columns_;
  int width_ = 0;
  profile::Table totals_;  // What percentages are of.
  std::string search_;
  int skipped_keys_ = 0;
  bool is_relative_ = false;
  bool shows_headings_ = true;
};

}  // namespace

std::unique_ptr<View> make_rows_view(Browser& browser) { return std::make_unique<RowsView>(browser); }

}  // namespace sonde::tui
