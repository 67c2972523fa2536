// `mem record` and `c2c record`: `record`, with this machine's events for loads and stores.
#include <fmt/format.h>

#include "base/suggest.h"
#include "cli/borrowed_options.h"
#include "command/record_command.h"
#include "events/memory_events.h"

namespace sonde::features {
namespace {

class MemRecord : public command::RecordCommand {
 public:
  cli::OptionTable options() override {
    events::Selection& selection = settings().session.selection;
    return with_record_options({
        {'t', "type=KINDS", cli::parsed_into(&kinds_, events::parse_access_kinds),
         "Sample 'load', 'store' or both (the default)"},
        {0, "ldlat=CYCLES", &min_latency_, "Sample only loads that take this long; 30 on Intel"},
        {'U', "all-user", &selection.all_user, "Sample only user code"},
        {'K', "all-kernel", &selection.all_kernel, "Sample only the kernel"},
    });
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    events::Selection& selection = settings().session.selection;
    events::Catalog catalog = SONDE_TRY(events::Catalog::open(context.kernel, selection));
    const std::vector<events::MemoryEvent> known = SONDE_TRY(events::find_memory_events(catalog, min_latency_));
    if (std::ranges::count(names_, "list")) {
      for (const events::MemoryEvent& event : known) context.out.print("{:<13} {}\n", event.name, event.text);
      return {};
    }
    SONDE_TRY(check_names(known));
    for (const events::MemoryEvent& event : known) {
      const bool is_named = names_.empty() || std::ranges::count(names_, event.name);
      if (is_named && ((kinds_.loads && event.has_loads) || (kinds_.stores && event.has_stores)))
        selection.requests.push_back({event.text});
    }
    if (selection.requests.empty()) {
      return fail("no memory event is left to sample", {}, "'-e list' shows those of this machine");
    }
    namespace field = perfdata::sample_field;
    settings().session.sampling.fields |= field::addr | field::data_src | field::weight;
    return command::RecordCommand::run(command, context);
  }

 protected:
  cli::OptionTable with_record_options(cli::OptionTable own) {
    own.insert(own.begin(), {'e', "event=NAMES", &names_, "Sample these memory events; '-e list' shows them"});
    return cli::overriding(own, command::RecordCommand::options());
  }

  std::optional<uint32_t>& min_latency() { return min_latency_; }

 private:
  Result<> check_names(const std::vector<events::MemoryEvent>& known) const {
    std::vector<std::string> names;
    names.reserve(known.size());
    for (const events::MemoryEvent& event : known) names.push_back(event.name);
    for (const std::string& name : names_) {
      if (std::ranges::count(names, name)) continue;
      return fail_usage(fmt::format("unknown memory event '{}'", name), {},
                        did_you_mean(name, names, "'-e list' shows them; for other events use 'sonde record -d -W'"));
    }
    return {};
  }

  std::vector<std::string> names_;
  std::optional<uint32_t> min_latency_;
  events::AccessKinds kinds_{.loads = true, .stores = true};
};

class C2cRecord : public MemRecord {
 public:
  cli::OptionTable options() override {
    events::Selection& selection = settings().session.selection;
    return with_record_options({
        {'l', "ldlat=CYCLES", &min_latency(), "Sample only loads that take this long; 30 on Intel"},
        {'u', "all-user", &selection.all_user, "Sample only user code"},
        {'k', "all-kernel", &selection.all_kernel, "Sample only the kernel"},
        {'U', "", &selection.all_user, ""},
        {'K', "", &selection.all_kernel, ""},
    });
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    events::Sampling& sampling = settings().session.sampling;
    sampling.fields |= perfdata::sample_field::cpu;
    sampling.fields_if_allowed = perfdata::sample_field::phys_addr & ~sampling.without_fields;
    return MemRecord::run(command, context);
  }
};

}  // namespace

extern const CommandInfo mem_record_command{"mem record", "[--] [COMMAND...]",
                                            "Sample loads and stores, with their addresses and latencies",
                                            make_command<MemRecord>, cli::Operands::end_the_options};
extern const CommandInfo c2c_record_command{"c2c record", "[--] [COMMAND...]",
                                            "Sample loads and stores, to find cache lines that CPUs fight over",
                                            make_command<C2cRecord>, cli::Operands::end_the_options};

}  // namespace sonde::features
