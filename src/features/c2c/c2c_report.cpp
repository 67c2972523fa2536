#include <fmt/format.h>

#include "base/text.h"
#include "cli/progress.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "features/c2c/cache_lines_text.h"

namespace sonde::features {
namespace {

class C2cReport : public Command {
 public:
  cli::OptionTable options() override {
    return input_.table() +
           cli::OptionTable{
               {0, "stdio", cli::without_value([] {}), "Print the report as text"},
               {0, "stats", &totals_only_, "Print only the totals"},
               {'d', "display=KIND", cli::with_value([this](std::string_view text) { return set_measure(text); }),
                "Rank lines by modified hits that are 'lcl', 'rmt' or either ('tot'), or by 'peer' hits"},
               {'c', "coalesce=KEYS", cli::with_value([this](std::string_view text) { return set_keys(text); }),
                "Tell the users of an offset apart by pid, tid or iaddr (the default)"},
               {0, "show-all", cli::without_value([this] { query_.min_share = 0; }),
                "Also show lines that were seldom contended"},
               {0, "double-cl", cli::without_value([this] { query_.line_size = 128; }),
                "Take pairs of lines, as some CPUs fetch them"},
               {0, "source", &query_.source_lines, "Show source lines (the default)"},
               {0, "full-symbols", cli::ignored(), ""},  // Names are never cut.
           } +
           cli::refused_options("g:call-graph N:node-info stitch-lbr M:disassembler-style");
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    const perfdata::Metadata& metadata = recording->metadata();
    const auto has_accesses = [](const perfdata::Event& event) {
      return event.attr.samples(perfdata::sample_field::data_src) && event.attr.samples(perfdata::sample_field::addr);
    };
    if (std::ranges::none_of(metadata.events.all(), has_accesses)) {
      return fail("cannot look for contended cache lines", "the recording has no loads or stores",
                  "record with 'sonde c2c record'");
    }
    const Contention contention = SONDE_TRY(analyse(*recording, context.notes));
    context.page();
    command::note_gaps(*recording, context.notes);
    print_access_totals(context.out, contention);
    if (totals_only_) return {};
    if (contention.lines.empty()) {
      context.notes.note(contention.contended_lines == 0 ? "no sampled load took its line from another core's cache"
                                                         : "no line stands out; --show-all lists them all");
    }
    print_contended_lines(context.out, contention);
    return {};
  }

 private:
  Result<Contention> analyse(resolve::Recording& recording, Notes& notes) const {
    std::vector<LineCounts> histograms(recording.worker_count(), LineCounts(query_, recording.metadata().events));
    cli::Progress progress(notes, "reading " + recording.metadata().path);
    SONDE_TRY(recording.run({.take = [&](resolve::Records records,
                                         resolve::Worker& worker) { histograms[worker.index].add(records, worker); },
                             .progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); }}));
    return LineCounts::finish(histograms, recording.frames());
  }

  Result<> set_measure(std::string_view text) {
    constexpr std::string_view names[] = {"tot", "lcl", "rmt", "peer"};
    const auto* found = std::ranges::find(names, lower_case(trim(text)));
    if (found == std::end(names)) return cli::bad_value("it is not tot, lcl, rmt or peer");
    query_.measure = static_cast<ContentionQuery::Measure>(found - names);
    return {};
  }

  Result<> set_keys(std::string_view text) {
    query_.by_code = query_.by_process = query_.by_thread = false;
    for (const std::string_view word : split_list(text)) {
      const std::string key = lower_case(word);
      if (key != "pid" && key != "tid" && key != "iaddr")
        return cli::bad_value(fmt::format("'{}' is not supported", word), "use pid, tid and iaddr");
      (key == "pid" ? query_.by_process : (key == "tid" ? query_.by_thread : query_.by_code)) = true;
    }
    return {};
  }

  command::InputOptions input_;
  ContentionQuery query_;
  bool totals_only_ = false;
};

}  // namespace

extern const CommandInfo c2c_report_command{"c2c report", "", "Rank the cache lines that CPUs fought over",
                                            make_command<C2cReport>};

}  // namespace sonde::features
