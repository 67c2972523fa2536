// `mem report`: `report --mem-mode`, with a sample count and a few letters of its own.
#include "base/text.h"
#include "cli/borrowed_options.h"
#include "events/memory_events.h"
#include "features/report/report_command.h"
#include "profile/keys/page_sizes.h"

namespace sonde::features {
namespace {

class MemReport : public ReportCommand {
 public:
  cli::OptionTable options() override {
    return cli::overriding(
        cli::OptionTable{
            {'t', "type=KINDS", cli::parsed_into(&kinds_, events::parse_access_kinds),
             "What was recorded; 'store' leaves out the latencies"},
            {'x', "field-separator=TEXT", &settings().style.columns.separator, "Put this between columns"},
            {'p', "phys-data", &physical_, "Add the physical address of the data"},
            {0, "data-page-size", &page_sizes_, "Add the size of its page"},
            {'D', "dump-raw-samples", &lists_samples_, "Print a line for each sample instead"},
            {'T', "type-profile", &by_type_, "Sort by the data's type"},
        },
        ReportCommand::options());
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (lists_samples_) return list_samples(context).map([] { return Exit(); });
    settings().memory = true;
    settings().layout.samples = true;
    if (by_type_ && settings().layout.sort.empty()) settings().layout.sort = "mem,snoop,tlb,type";
    if (!kinds_.loads && settings().layout.sort.empty())
      settings().layout.sort = "mem,sym,dso,symbol_daddr,dso_daddr,tlb,locked";
    if (physical_) add_key("phys_daddr");
    if (page_sizes_) add_key("data_page_size");
    return ReportCommand::run(operands, context);
  }

 private:
  void add_key(std::string_view key) {
    std::string& sort = settings().layout.sort;
    sort.append(sort.empty() ? "+" : ",").append(key);
  }

  Result<> list_samples(Context& context) {
    settings().input.recording.threads = 1;
    const auto recording = SONDE_TRY(settings().input.open(context));
    const auto filter = SONDE_TRY(resolve::SampleFilter::make(settings().filter, recording->metadata()));
    context.page();
    context.out.print("# PID, TID, IP, ADDR, {}{}LOCAL WEIGHT, DSRC, SYMBOL\n", physical_ ? "PHYS ADDR, " : "",
                      page_sizes_ ? "DATA PAGE SIZE, " : "");
    const auto print = [&](const resolve::SampleView& seen) {
      if (filter.accepts(seen.thread) && filter.accepts(seen.sampled_frame(), recording->frames()))
        print_sample(context.out, seen, recording->frames());
    };
    const auto take = [&](resolve::Records records, resolve::Worker& worker) {
      resolve::for_each_sample_view(records, worker, filter, resolve::Lookahead::Reach::sampled_frame, print, [] {});
    };
    return recording->run({.take = take, .finish_in_order = [&](resolve::Worker&) { return !context.out.failed(); }});
  }

  void print_sample(Output& out, const resolve::SampleView& seen, const resolve::FrameTable& frames) {
    const perfdata::Sample& sample = seen.sample;
    const resolve::Dso* dso = frames[seen.sampled_frame()].dso;
    const resolve::Function* function = frames.function(seen.sampled_frame());
    const bool is_named = function && function->has_name();
    if (!is_named && settings().query.hide_unresolved) return;
    const std::string& given = settings().style.columns.separator;
    const std::string_view gap = given.empty() ? std::string_view(" ") : given;
    out.print("{1}{0}{2}{0}{3:#x}{0}{4:#x}{0}", gap, sample.pid, sample.tid, sample.ip, sample.addr);
    if (physical_) out.print("{:#018x}{}", sample.phys_addr, gap);
    if (page_sizes_) out.print("{}{}", profile::page_size_name(sample.data_page_size), gap);
    out.print("{1}{0}{2:#x}{0}{3}:{4}\n", gap, sample.weight, sample.data_src, dso ? printable(dso->path()) : "???",
              is_named ? function->name() : "???");
  }

  bool physical_ = false, page_sizes_ = false, lists_samples_ = false, by_type_ = false;
  events::AccessKinds kinds_{.loads = true, .stores = true};
};

}  // namespace

extern const CommandInfo mem_report_command{"mem report", "[SYMBOL]",
                                            "Show which loads and stores cost the most, and where their data was",
                                            make_command<MemReport>};

}  // namespace sonde::features
