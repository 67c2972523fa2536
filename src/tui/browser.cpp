// The browser's stack of views, its keys and its slow work. browser_frame.cpp draws it.
#include "tui/browser.h"

#include "tui/popups.h"
#include "tui/views.h"

namespace sonde::tui {

Browser::Browser(ProfileSource& source, BrowserSettings settings, std::optional<profile::Snapshot> first)
    : source_(source), settings_(std::move(settings)), jobs_(settings_.wake) {
  if (first) adopt(std::make_shared<const LoadedProfile>(*std::move(first)));
  if (source_.live()) next_interval_ = Clock::now() + std::min(first_interval, source_.live()->interval());
  open(make_rows_view(*this));
}

void Browser::start_with(profile::Listing listing) {
  // A function may have samples of only some events.
  const resolve::Function::Identity& function = listing.function->identity();
  const auto has_samples = [&](const profile::Table& table) {
    return std::ranges::any_of(scene_.loaded->code, [&](const profile::SampledCode& code) {
      return code.dso == function.dso && code.offset - function.offset < function.size &&
             std::ranges::count(table.events, code.event);
    });
  };
  const std::vector<profile::Table>& tables = scene_.profile().tables;
  if (const auto found = std::ranges::find_if(tables, has_samples); found != tables.end())
    scene_.table_index = found - tables.begin();
  views_.clear();
  open(make_annotation_view(*this, std::move(listing)));
}

void Browser::open(std::unique_ptr<View> view) { views_.push_back({std::move(view), 0}); }

void Browser::close() {
  closed_.push_back(std::move(views_.back().view));
  views_.pop_back();
}

View& Browser::current(size_t index) {
  OpenView& entry = views_[index];
  if (scene_.loaded && std::exchange(entry.revision, revision_) != revision_) entry.view->update();
  return *entry.view;
}

size_t Browser::main_view() const {
  size_t index = views_.size() - 1;
  while (index > 0 && views_[index].view->is_popup()) --index;
  return index;
}

void Browser::explain(const Error& error) {
  open(make_text_box(*this, "Not possible",
                     error.remedy.empty() ? error.summary() : error.summary() + "\n\n" + error.remedy));
}

void Browser::ask(Prompt prompt) {
  prompt_start_ = prompt.text;
  prompt_ = std::move(prompt);
}

// Keys that come while the user waits are meant for what is to open.
void Browser::press(Key pressed) {
  if (!is_awaiting_work()) return dispatch(pressed);
  if (pressed != key::escape) return typed_ahead_.push_back(pressed);
  typed_ahead_.clear();
  jobs_.abandon_awaited();
}

void Browser::dispatch(Key pressed) {
  if (has_quit()) return;
  said_.clear();
  current(main_view());
  if (prompt_) return edit_prompt(pressed);
  for (const Binding& binding : all_bindings()) {
    if (!std::ranges::count(binding.keys, pressed)) continue;
    binding.act();
    return;
  }
}

void Browser::edit_prompt(Key pressed) {
  constexpr Key erase_line = 'U' - '@';
  std::string& text = prompt_->text;
  if (pressed == key::enter || pressed == key::escape) {
    const Prompt prompt = *std::exchange(prompt_, std::nullopt);
    if (pressed == key::enter && prompt.on_enter) prompt.on_enter(prompt.text);
    if (pressed == key::escape && prompt.on_change) prompt.on_change(prompt_start_);
    return;
  }
  if (pressed == key::backspace) {
    while (!text.empty() && (text.back() & 0xc0) == 0x80) text.pop_back();
    if (!text.empty()) text.pop_back();
  } else if (pressed == erase_line) {
    text.clear();
  } else if (pressed >= ' ') {
    text += static_cast<char>(pressed);
  }
  if (prompt_->on_change) prompt_->on_change(text);
}

// A view's own keys come first, and so win.
std::vector<Binding> Browser::all_bindings() {
  View& view = current(views_.size() - 1);
  std::vector<Binding> all = scene_.loaded || view.is_popup() ? view.bindings() : std::vector<Binding>();
  const auto add = [&](std::vector<Binding> more) { std::ranges::move(more, std::back_inserter(all)); };
  const auto move = [&view](int64_t lines) { return [&view, lines] { view.move(lines); }; };
  add({{{key::up}, "↑ ↓", "Move; also PgUp, PgDn, Space, Home and End", "", move(-1)},
       {{key::down}, "", "", "", move(1)},
       {{key::page_up}, "", "", "", move(-page_)},
       {{key::page_down, ' '}, "", "", "", move(page_)},
       {{key::home}, "", "", "", move(INT32_MIN)},
       {{key::end}, "", "", "", move(INT32_MAX)}});
  if (!view.is_popup()) {
    const auto show_name = [this, &view] {
      if (std::string name = view.whole_name(); !name.empty())
        open(make_text_box(*this, "Whole name", std::move(name)));
    };
    const auto show_messages = [this] {
      const std::string messages = settings_.messages();
      messages_seen_ = messages.size();
      open(make_text_box(*this, "Notes and warnings", messages.empty() ? "There are none." : messages));
    };
    if (source_.live()) add(live_bindings(*source_.live()));
    add({{{'w'}, "w", "Show the whole name", "", show_name},
         {{key::tab}, "Tab", "Go to the next event; Shift-Tab to the one before", "", [this] { switch_event(1); }},
         {{key::back_tab}, "", "", "", [this] { switch_event(-1); }},
         {{'W'},
          "W",
          "Add up running and waiting, or part them again",
          "",
          toggle(&profile::Arrangement::joins_running_and_waiting)},
         {{'l'}, "l", "Show notes and warnings", "", show_messages},
         {{'?', 'h', key::f1}, "?", "Show these keys", "help", [this] { show_help(); }}});
  }
  if (views_.size() > 1) add({{{key::escape, key::left, key::backspace}, "", "", "", [this] { close(); }}});
  add({{{'q'}, "q", "Go back, or quit", views_.size() > 1 ? "back" : "quit", [this] { close(); }},
       {{'Q'}, "Q", "Quit at once", "", [this] {
          while (!has_quit()) close();
        }}});
  return all;
}

std::function<void()> Browser::toggle(bool profile::Arrangement::* setting) {
  return [this, setting] {
    profile::Arrangement changed = settings_.arrangement;
    changed.*setting = !(changed.*setting);
    rearrange(std::move(changed), hidden_keys_);
  };
}

std::vector<Binding> Browser::live_bindings(LiveControls& live) {
  const auto freeze = [this, &live] {
    is_frozen_ = !is_frozen_;
    live.set_frozen(is_frozen_);
    next_interval_ = Clock::now() + live.interval();
  };
  const auto zero = [this, &live] {
    live.set_decays(!live.decays());
    say(live.decays() ? "Older samples fade" : "Each screen shows only its own samples");
  };
  return {{{'f'}, "f", "Freeze, or go on", is_frozen_ ? "go on" : "freeze", freeze},
          {{'z'}, "z", "Start each screen from zero, or let samples fade", "", zero},
          {{'K'}, "K U", "Hide or show the kernel, or user code", "", toggle(&profile::Arrangement::hides_kernel)},
          {{'U'}, "", "", "", toggle(&profile::Arrangement::hides_user)}};
}

void Browser::show_help() {
  std::string text;
  std::vector<Key> taken;
  for (const Binding& binding : all_bindings()) {
    if (!binding.help.empty() && !std::ranges::count(taken, binding.keys.front()))
      text.append(binding.label).append(std::max(1, 8 - text_width(binding.label)), ' ').append(binding.help) += '\n';
    taken.insert(taken.end(), binding.keys.begin(), binding.keys.end());
  }
  open(make_text_box(*this, "Keys", std::move(text)));
}

void Browser::switch_event(int step) {
  if (!scene_.loaded) return;
  const std::vector<profile::Table>& tables = scene_.profile().tables;
  for (size_t tried = 1, index = scene_.table_index; tried < tables.size(); ++tried) {
    index = (index + tables.size() + step) % tables.size();
    if (tables[index].samples == 0) continue;
    scene_.table_index = index;
    ++revision_;
    return;
  }
  say("No other event has samples");
}

void Browser::set_zooms(std::vector<Zoom> zooms) {
  scene_.zooms = std::move(zooms);
  ++revision_;
}

void Browser::annotate(const profile::CodeStart& code) {
  if (!code.dso) return say("Nothing was mapped at this address, so there is no code to show");
  source_.keep(*code.dso);
  jobs_.add("Disassembling", [this, code]() -> Jobs::Finish {
    return [this, listing = source_.list(code)]() mutable {
      if (!listing) return explain(listing.error());
      open(make_annotation_view(*this, *std::move(listing)));
    };
  });
}

bool Browser::has_stacks() {
  if (!scene_.loaded->query.graphs)
    say(source_.live() ? "That needs stacks: start top with -g" : "That needs stacks: record with -g");
  return scene_.loaded->query.graphs;
}

void Browser::open_flame_graph() {
  if (!has_stacks()) return;
  if (scene_.loaded->has_stack_order()) return open(make_flame_view(*this));
  jobs_.add("Sorting stacks", [this, loaded = scene_.loaded]() -> Jobs::Finish {
    loaded->stack_order();
    return [this] { open(make_flame_view(*this)); };
  });
}

void Browser::open_callers(const profile::Cell& function) {
  if (has_stacks()) open(make_callers_view(*this, function));
}

void Browser::rearrange(profile::Arrangement arrangement, std::vector<std::string> hidden_keys,
                        std::function<void()> then) {
  jobs_.add("Sorting", arranging(std::move(arrangement), std::move(hidden_keys), false, std::move(then)));
}

Jobs::Work Browser::arranging(profile::Arrangement arrangement, std::vector<std::string> hidden_keys,
                              bool ends_interval, std::function<void()> then) {
  const bool needs_order = views_[main_view()].view->needs_stack_order();
  return [=, this, arrangement = std::move(arrangement), hidden_keys = std::move(hidden_keys),
          then = std::move(then)]() -> Jobs::Finish {
    profile::Arrangement whole = arrangement;
    for (const std::string& name : hidden_keys) whole.sort.append(whole.sort.empty() ? "+" : ",").append(name);
    const Result<> ended = ends_interval ? source_.live()->end_interval() : Result<>();
    Result<profile::Snapshot> made = ended ? source_.arrange(whole) : Failure(ended.error());
    if (!made) {
      return [this, ends_interval, error = made.error()] {
        if (!ends_interval) return explain(error);
        failure_ = error;
        views_.clear();
      };
    }
    const auto loaded = std::make_shared<const LoadedProfile>(*std::move(made));
    if (needs_order) loaded->stack_order();
    return [this, arrangement, hidden_keys, then, loaded] {
      settings_.arrangement = arrangement;
      hidden_keys_ = hidden_keys;
      adopt(loaded);
      if (then) then();
    };
  };
}

void Browser::adopt(std::shared_ptr<const LoadedProfile> loaded) {
  const bool is_first = !scene_.loaded;
  scene_.loaded = std::move(loaded);
  scene_.table_index = std::min(scene_.table_index, scene_.profile().tables.size() - 1);
  ++revision_;
  if (is_first && scene_.table().samples == 0) {
    switch_event(1);
    said_.clear();
  }
  if (source_.live() || !scene_.loaded->query.graphs) return;
  // So that the flame graph is ready by the time that it is asked for.
  orderings_.push_back(std::async(std::launch::async,
                                  [kept = scene_.loaded]() mutable { std::exchange(kept, nullptr)->stack_order(); }));
}

std::optional<Browser::Clock::time_point> Browser::advance() {
  if (has_quit()) return std::nullopt;
  closed_.clear();
  jobs_.collect();
  while (!typed_ahead_.empty() && !is_awaiting_work()) {
    dispatch(typed_ahead_.front());
    typed_ahead_.pop_front();
  }
  if (!next_interval_ || (is_frozen_ && scene_.loaded) || has_ended_ || !jobs_.is_idle() || has_quit())
    return std::nullopt;
  if (Clock::now() < *next_interval_) return next_interval_;
  has_ended_ = source_.live()->has_ended();
  next_interval_ = Clock::now() + source_.live()->interval();
  jobs_.add({}, arranging(settings_.arrangement, hidden_keys_, true, {}));
  return std::nullopt;
}

void Browser::finish_work() {
  do {
    jobs_.finish_all();
    advance();
  } while (!jobs_.is_idle());
}

}  // namespace sonde::tui
