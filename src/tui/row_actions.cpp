#include "tui/row_actions.h"

#include <fmt/format.h>

#include "base/text.h"
#include "tui/popups.h"

namespace sonde::tui {
namespace {

void remove_zoom(Browser& browser, size_t index) {
  std::vector<Zoom> zooms = browser.scene().zooms;
  std::vector<std::string> hidden = browser.hidden_keys();
  const bool had_own_key = std::erase(hidden, zooms[index].key) > 0;
  zooms.erase(zooms.begin() + static_cast<ptrdiff_t>(index));
  if (!had_own_key) return browser.set_zooms(std::move(zooms));
  browser.rearrange(browser.settings().arrangement, std::move(hidden), [&browser, zooms] { browser.set_zooms(zooms); });
}

bool remove_zoom_by(Browser& browser, std::span<const std::string_view> keys) {
  const std::vector<Zoom>& zooms = browser.scene().zooms;
  const auto found = std::ranges::find_first_of(zooms, keys, {}, &Zoom::key);
  if (found == zooms.end()) return false;
  remove_zoom(browser, found - zooms.begin());
  return true;
}

// Zooms into the key's value in the first row that `is_wanted`, after adding the key to the profile if it lacks it.
void zoom_into_first(Browser& browser, const std::string& name,
                     const std::function<bool(const profile::Row&)>& is_wanted) {
  const auto add_zoom = [&browser, name, is_wanted] {
    const Scene& scene = browser.scene();
    for (const profile::Row* row : scene.zoomed_rows()) {
      if (!is_wanted(*row)) continue;
      std::vector<Zoom> zooms = scene.zooms;
      zooms.push_back({name, scene.cell(*row, scene.layout().find_key(name).value()).text});
      return browser.set_zooms(std::move(zooms));
    }
    browser.say("No samples are there");
    std::vector<std::string> hidden = browser.hidden_keys();
    if (std::erase(hidden, name) > 0) browser.rearrange(browser.settings().arrangement, std::move(hidden));
  };
  if (browser.scene().layout().find_key(name)) return add_zoom();
  std::vector<std::string> hidden = browser.hidden_keys();
  hidden.push_back(name);
  browser.rearrange(browser.settings().arrangement, std::move(hidden), add_zoom);
}

void sort_by(Browser& browser, const std::string& keys, const std::function<void()>& on_change) {
  profile::Arrangement arrangement = browser.settings().arrangement;
  arrangement.sort = keys;
  std::vector<std::string> hidden;
  std::ranges::transform(browser.scene().zooms, std::back_inserter(hidden), &Zoom::key);
  browser.rearrange(std::move(arrangement), std::move(hidden), on_change);
}

}  // namespace

void toggle_zoom(Browser& browser, const profile::Row* row, std::span<const std::string_view> keys) {
  if (remove_zoom_by(browser, keys) || !row) return;
  const Scene& scene = browser.scene();
  std::vector<std::pair<std::string, uint64_t>> cells;
  cells.reserve(row->cells.size());
  for (size_t key = 0; key < row->cells.size(); ++key)
    cells.emplace_back(scene.layout().keys[key].name, cell_identity(scene.cell(*row, key), 0));
  const auto is_part_of_row = [&scene, cells](const profile::Row& other) {
    return std::ranges::all_of(cells, [&](const auto& cell) {
      const auto key = scene.layout().find_key(cell.first);
      return !key || cell_identity(scene.cell(other, *key), 0) == cell.second;
    });
  };
  const auto shown =
      std::ranges::find_if(keys, [&](std::string_view name) { return scene.layout().find_key(name).has_value(); });
  zoom_into_first(browser, std::string(shown == keys.end() ? keys.front() : *shown), is_part_of_row);
}

void toggle_kernel_zoom(Browser& browser) {
  if (remove_zoom_by(browser, std::array{std::string_view("dso")})) return;
  zoom_into_first(browser, "dso", [&scene = browser.scene()](const profile::Row& row) {
    const resolve::Dso* dso = scene.cell(row, scene.layout().find_key("dso").value()).code.dso;
    return dso && dso->kind() == resolve::Dso::Kind::kernel;
  });
}

bool zoom_out(Browser& browser) {
  if (browser.scene().zooms.empty()) return false;
  remove_zoom(browser, browser.scene().zooms.size() - 1);
  return true;
}

void toggle_ranking(Browser& browser, const std::function<void()>& on_change) {
  if (!browser.scene().layout().has_children()) return browser.say("There is no Children column, so rows go by Self");
  profile::Arrangement arrangement = browser.settings().arrangement;
  arrangement.ranks_by_self = !arrangement.ranks_by_self;
  browser.rearrange(std::move(arrangement), browser.hidden_keys(), on_change);
}

void ask_for_times(Browser& browser) {
  if (browser.source().live()) return browser.say("top shows only the latest samples");
  browser.ask({"Time, as 20%-30% or START,STOP; empty for all", browser.settings().arrangement.times,
               [&browser](const std::string& times) {
                 profile::Arrangement arrangement = browser.settings().arrangement;
                 arrangement.times = trim(times);
                 browser.rearrange(std::move(arrangement), browser.hidden_keys());
               }});
}

void open_sort_menu(Browser& browser, const std::function<void()>& on_change) {
  constexpr std::array<std::string_view, 3> orders[] = {
      {"comm,dso,sym", "comm", "Functions, by command"},
      {"dso,sym", "", "Functions"},
      {"pid,dso,sym", "pid", "Functions, by thread"},
      {"dso", "", "Programs and libraries"},
      {"comm", "comm", "Commands"},
      {"tgid", "tgid", "Processes"},
      {"pid", "pid", "Threads"},
      {"cpu", "cpu", "CPUs"},
      {"cgroup", "cgroup", "Cgroups"},
      {"srcfile", "", "Source files"},
      {"srcline,sym", "", "Source lines"},
  };
  const std::vector<std::string> counted = browser.source().counted_keys();
  const std::string now = browser.settings().arrangement.sort;
  std::vector<Choice> choices;
  size_t selected = 0;
  for (const auto& [keys, needed, meaning] : orders) {
    if (!needed.empty() && !std::ranges::count(counted, needed)) continue;
    if (keys == now) selected = choices.size();
    choices.push_back({fmt::format("{:24}{}", meaning, keys),
                       [&browser, on_change, sort = std::string(keys)] { sort_by(browser, sort, on_change); }});
  }
  choices.push_back({"Other keys…", [&browser, on_change, now] {
                       browser.ask({"Sort keys", now, [&browser, on_change](const std::string& keys) {
                                      sort_by(browser, keys, on_change);
                                    }});
                     }});
  browser.open(make_menu(browser, "Sort by", std::move(choices), selected));
}

}  // namespace sonde::tui
