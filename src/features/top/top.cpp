// `top`: a profile of what runs now, shown anew every moment.
#include "features/top/text_screens.h"

namespace sonde::features {
namespace {

class TopCommand : public Command {
 public:
  cli::OptionTable options() override { return options_.table(); }
  cli::OptionTable config_keys() override {
    return options_.stacks.config_keys("top.call-graph") + options_.view.config_keys() +
           cli::OptionTable{{0, "top.children", &options_.view.children, "As --children"},
                            {0, "tui.top", &may_browse_, "false: as --stdio"}};
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    const bool is_text = !options_.view.style.columns.separator.empty() || !options_.view.browser.value_or(may_browse_);
    const std::unique_ptr<tui::Screen> screen =
        is_text ? nullptr : command::choose_screen(options_.view.browser, context);
    if (screen) options_.view.keeps_all_graphs = true;
    SONDE_TRY(options_.settle(context));
    LiveProfile profile(options_, context);
    SONDE_TRY(profile.start());
    SONDE_TRY(screen ? browse(profile, *screen) : print_top_screens(profile, options_, context));
    SONDE_TRY(profile.finish());
    return {};
  }

 private:
  Result<> browse(LiveProfile& profile, tui::Screen& screen) const {
    tui::BrowserSettings settings = command::browser_settings("top", options_.view, profile.metadata(), screen);
    settings.arrangement = options_.arrangement;
    if (options_.entries > 0) settings.max_rows = options_.entries;
    tui::Browser browser(profile, std::move(settings), std::nullopt);
    return screen.show(browser);
  }

  TopOptions options_;
  bool may_browse_ = true;
};

}  // namespace

extern const CommandInfo top_command{"top", "", "Show where the time is going now", make_command<TopCommand>};

}  // namespace sonde::features
