// `view`: serves the page from a recording, with its samples and source at hand.
#include <unistd.h>

#include <csignal>

#include "cli/borrowed_options.h"
#include "features/view/page_service.h"
#include "features/view/web_browser.h"

namespace sonde::features {
namespace {

class ViewCommand : public Command {
 public:
  cli::OptionTable options() override {
    return cli::OptionTable{{0, "open", &opens_browser_, "Open the page in the web browser (the default)"},
                            {0, "port=N", &port_, "Listen on this port of 127.0.0.1 instead of any free one"}} +
           cli::picked_options(listing_.table(), "M:disassembler-style prefix prefix-strip") + source_.options();
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    SONDE_TRY(settle(command));
    PageService service(source_, listing_, context.notes);
    const std::unique_ptr<HttpServer> server = SONDE_TRY(HttpServer::listen(port_));
    std::optional<command::ReadStacks> baseline;
    if (source_.compares()) baseline = SONDE_TRY(source_.read_baseline(context));

    const bool follows = source_.records_running_tasks() && !baseline;
    const auto follow = [&] {
      service.follow([this, &context] { return read_silently(context); });
      serve(*server, service, context);
    };
    if (source_.records()) {
      const Exit exit = SONDE_TRY(source_.record(command, context, follows ? follow : std::function<void()>()));
      if (exit.signal != 0 && exit.signal != SIGINT) return exit;
    }
    // Scripts start their background jobs with SIGINT ignored, and stop them with it.
    std::signal(SIGINT, SIG_DFL);
    const std::shared_ptr<ViewedProfile> profile =
        SONDE_TRY(ViewedProfile::make(source_, SONDE_TRY(source_.read(context)), std::move(baseline), context.notes));
    SONDE_TRY(source_.page_start(profile->measures()));
    service.show(profile);
    if (!follows) serve(*server, service, context);
    context.notes.note(follows ? "the recording has ended; serving it until Ctrl-C" : "serving until Ctrl-C");
    while (true) ::pause();
  }

 private:
  Result<> settle(std::span<const std::string> command) {
    if (port_ > UINT16_MAX) return fail_usage("cannot use that --port", "ports go up to 65535");
    SONDE_TRY(listing_.check());
    SONDE_TRY(source_.settle(command));
    command::StackOptions& stacks = source_.stacks();
    stacks.query.keeps_addresses = stacks.details.lists_places = true;
    if (!source_.compares()) stacks.query.time = profile::Query::Time::of_each_sample;
    return {};
  }

  // What there is to say is said of the finished recording.
  Result<std::shared_ptr<ViewedProfile>> read_silently(const Context& context) const {
    struct Kept {
      Output unsaid;
      Notes notes{unsaid};
      std::shared_ptr<ViewedProfile> profile;
    };
    const auto kept = std::make_shared<Kept>();
    Context own{kept->unsaid, kept->unsaid, kept->notes, context.kernel, context.catalog};
    own.buildid_dir = context.buildid_dir;
    kept->profile = SONDE_TRY(ViewedProfile::make(source_, SONDE_TRY(source_.read(own)), std::nullopt, kept->notes));
    return std::shared_ptr<ViewedProfile>(kept, kept->profile.get());
  }

  void serve(HttpServer& server, PageService& service, Context& context) const {
    server.start(std::bind_front(&PageService::answer, &service));
    context.notes.status({});
    context.out.line(server.address());
    if (const Result<> printed = context.out.flush(); !printed) context.notes.warn(printed.error());
    if (!opens_browser_) return;
    if (const Result<> opened = open_in_web_browser(server.single_use_address()); !opened)
      context.notes.warn(opened.error());
  }

  command::StackSource source_;
  command::ListingOptions listing_;
  bool opens_browser_ = true;
  uint32_t port_ = 0;
};

}  // namespace

extern const CommandInfo view_command{"view", "[-- COMMAND...]",
                                      "Explore a recording, a command or a process in the web browser",
                                      make_command<ViewCommand>, cli::Operands::end_the_options};

}  // namespace sonde::features
