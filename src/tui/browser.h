// The browser, apart from any terminal: keys go in, and a canvas comes out.
#pragma once
#include <chrono>
#include <deque>

#include "text/annotation_text.h"
#include "text/report_text.h"
#include "tui/jobs.h"
#include "tui/profile_source.h"
#include "tui/scene.h"
#include "tui/view.h"

namespace sonde::tui {

struct BrowserSettings {
  std::string name;  // Such as "sonde report".
  profile::Arrangement arrangement;
  text::ReportStyle style;
  size_t max_rows = SIZE_MAX;
  text::AnnotationStyle annotation;
  bool shows_source = true;
  std::string header;                                                    // What `i` shows.
  std::function<std::string()> messages = [] { return std::string(); };  // The notes and warnings so far.
  std::function<void()> wake = [] {};  // Called, on any thread, when `advance` has something to do.
};

class Browser {
 public:
  using Clock = std::chrono::steady_clock;

  // `first` may be left out for a live source.
  Browser(ProfileSource& source, BrowserSettings settings, std::optional<profile::Snapshot> first);
  // Shows the function alone: leaving it leaves the browser.
  void start_with(profile::Listing listing);

  void press(Key pressed);
  // Takes in finished work, and starts what is due. Returns when it should next be called, even without a wake.
  std::optional<Clock::time_point> advance();
  void finish_work();
  void draw(Canvas& canvas);
  bool has_quit() const { return views_.empty(); }
  bool is_awaiting_work() const { return !jobs_.awaited().empty(); }
  const std::optional<Error>& failure() const { return failure_; }  // Why it quit, if the user did not ask.

  // The rest is for the views.
  const Scene& scene() const { return scene_; }
  ProfileSource& source() { return source_; }
  BrowserSettings& settings() { return settings_; }

  void open(std::unique_ptr<View> view);
  void close();
  void say(std::string text) { said_ = std::move(text); }  // Until the next key.
  void explain(const Error& error);
  struct Prompt {
    std::string label;
    std::string text;
    std::function<void(const std::string&)> on_enter;
    std::function<void(const std::string&)> on_change;  // If set, it is given the first text again on Escape.
  };
  void ask(Prompt prompt);

  void annotate(const profile::CodeStart& code);
  void open_flame_graph();
  void open_callers(const profile::Cell& function);
  // Makes the profile anew. Its rows are also told apart by `hidden_keys`, which zooms need.
  void rearrange(profile::Arrangement arrangement, std::vector<std::string> hidden_keys,
                 std::function<void()> then = {});
  void set_zooms(std::vector<Zoom> zooms);
  const std::vector<std::string>& hidden_keys() const { return hidden_keys_; }
  void switch_event(int step);

 private:
  struct OpenView {
    std::unique_ptr<View> view;
    uint64_t revision;  // Of the scene that it knows.
  };

  View& current(size_t index);
  size_t main_view() const;
  std::vector<Binding> all_bindings();
  std::function<void()> toggle(bool profile::Arrangement::* setting);
  std::vector<Binding> live_bindings(LiveControls& live);
  void dispatch(Key pressed);
  void edit_prompt(Key pressed);
  void show_help();
  bool has_stacks();
  Jobs::Work arranging(profile::Arrangement arrangement, std::vector<std::string> hidden_keys, bool ends_interval,
                       std::function<void()> then);
  void adopt(std::shared_ptr<const LoadedProfile> loaded);

  void draw_title(Canvas& canvas, const View& view) const;
  void draw_status(Canvas& canvas, const View& view);
  void draw_hints(Canvas& canvas);

  ProfileSource& source_;
  BrowserSettings settings_;
  Scene scene_;
  uint64_t revision_ = 1;
  std::vector<std::string> hidden_keys_;
  std::vector<OpenView> views_;
  std::vector<std::unique_ptr<View>> closed_;  // Until the key that closed them has been dealt with.
  std::optional<Prompt> prompt_;
  std::string prompt_start_;
  std::string said_;
  size_t messages_seen_ = 0;  // In bytes.
  int page_ = 1;
  std::deque<Key> typed_ahead_;
  std::optional<Error> failure_;

  std::optional<Clock::time_point> next_interval_;
  bool is_frozen_ = false;
  bool has_ended_ = false;

  std::vector<std::future<void>> orderings_;
  Jobs jobs_;  // Last, as its thread uses the rest.
};

}  // namespace sonde::tui
