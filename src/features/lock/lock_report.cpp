// `lock report` and `lock info`: the locks and the threads of a recording.
#include <ranges>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "command/result_file.h"
#include "features/lock/lock_text.h"
#include "features/lock/lock_uses.h"

namespace sonde::features {
namespace {

class LockUsesView : public Command {
 public:
  cli::OptionTable options() final {
    const cli::OptionTable output{{0, "output=FILE", &output_path_, "Write here instead of to standard error"}};
    return cli::overriding(own_options() + output, input_.table()) + cli::refused_options("D:dump-raw-trace");
  }

  Result<Exit> run(std::span<const std::string>, Context& context) final {
    std::optional<command::ResultFile> file;
    if (!output_path_.empty()) file.emplace(SONDE_TRY(command::ResultFile::open(output_path_, input_.files())));
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    LockUses uses = SONDE_TRY(find_lock_uses(*recording, context.notes));
    const auto write = [&](Output& out) {
      print(out, uses, context.notes.verbosity() < 0);
      return out.flush();
    };
    SONDE_TRY(file ? file->write(context, write) : write(context.err));
    command::note_gaps(*recording, context.notes);
    return {};
  }

 private:
  virtual cli::OptionTable own_options() = 0;
  virtual void print(Output& out, LockUses& uses, bool is_quiet) const = 0;

  command::InputOptions input_;
  std::string output_path_;
};

// Null stands for `acquired`, which only this table has.
Result<std::vector<const LockFigure*>> parse_use_figures(std::string_view text) {
  std::vector<const LockFigure*> chosen;
  for (const std::string_view word : split_list(text)) {
    const auto found = std::ranges::find(lock_figures(), word, &LockFigure::name);
    if (found == lock_figures().end() && word != "acquired") {
      return cli::bad_value(fmt::format("'{}' is not a column", printable(word)),
                            "use acquired, contended, avg_wait, wait_total, wait_max or wait_min");
    }
    chosen.push_back(word == "acquired" ? nullptr : &*found);
  }
  if (chosen.empty()) return cli::bad_value("it names no column");
  return chosen;
}

uint64_t use_figure(const LockFigure* figure, const LockUse& use) {
  if (!figure) return use.acquired;
  return figure->is_time && use.shortest == UINT64_MAX ? 0 : figure->of(use);
}

std::vector<LockUse> combined_by_name(std::span<const LockUse> uses) {
  std::map<std::string, LockUse> sums;
  for (const LockUse& use : uses) {
    LockUse& sum = sums[use.name];
    sum.name = use.name.empty() ? "[unknown]" : use.name;
    sum.acquired += use.acquired;
    sum.count += use.count;
    sum.total += use.total;
    sum.longest = std::max(sum.longest, use.longest);
    sum.shortest = std::min(sum.shortest, use.shortest);
  }
  std::vector<LockUse> rows;
  rows.reserve(sums.size());
  for (auto& [name, sum] : sums) rows.push_back(std::move(sum));
  return rows;
}

class LockReport : public LockUsesView {
  cli::OptionTable own_options() override {
    return {{'k', "key=COLUMNS", cli::parsed_into(&order_, parse_use_figures),
             "Sort by acquired (the default), contended, avg_wait, wait_total, wait_max or wait_min"},
            {'F', "field=COLUMNS", cli::parsed_into(&figures_, parse_use_figures), "Show these columns"},
            {'t', "threads", &by_thread_, "A row for each thread instead of each lock"},
            {'c', "combine-locks", &combines_, "One row for all of the same name"},
            {'E', "entries=N", &max_rows_, "Show only the first N rows"}};
  }

  void print(Output& out, LockUses& uses, bool is_quiet) const override {
    std::vector<LockUse>& rows = by_thread_ ? uses.by_thread : uses.by_lock;
    if (combines_) rows = combined_by_name(rows);
    for (const LockFigure* figure : order_ | std::views::reverse)
      std::ranges::stable_sort(rows, std::greater(), [&](const LockUse& use) { return use_figure(figure, use); });
    rows.resize(std::min(rows.size(), max_rows_));
    const auto is_time = [](const LockFigure* figure) { return figure && figure->is_time; };
    if (!is_quiet) {
      out.print("{:>20} ", "Name");
      for (const LockFigure* figure : figures_)
        out.print("{:>{}} ", figure ? figure->heading : "acquired", is_time(figure) ? 12 : 10);
      out.write("\n\n");
    }
    for (const LockUse& row : rows) {
      out.print("{:>20} ", row.name.empty() ? fmt::format("{:#x}", row.id) : row.name);
      for (const LockFigure* figure : figures_) {
        const uint64_t value = use_figure(figure, row);
        out.print("{:>{}} ", is_time(figure) ? wait_text(value) : std::to_string(value), is_time(figure) ? 12 : 10);
      }
      out.line();
    }
  }

  std::vector<const LockFigure*> order_ = *parse_use_figures("acquired");
  std::vector<const LockFigure*> figures_ =
      *parse_use_figures("acquired,contended,avg_wait,wait_total,wait_max,wait_min");
  size_t max_rows_ = SIZE_MAX;
  bool by_thread_ = false, combines_ = false;
};

class LockInfo : public LockUsesView {
  cli::OptionTable own_options() override {
    return {{'t', "threads", &threads_, "List only the threads"}, {'m', "map", &locks_, "List only the locks"}};
  }

  void print(Output& out, LockUses& uses, bool) const override {
    if (threads_ || !locks_) {
      out.line(" Thread ID: comm");
      for (const LockUse& use : uses.by_thread) out.print("{:10}: {}\n", static_cast<int32_t>(use.id), use.name);
    }
    if (threads_ == locks_) out.line();
    if (locks_ || !threads_) {
      out.line("Address of instance: name of class");
      std::ranges::stable_sort(uses.by_lock, {}, &LockUse::name);
      for (const LockUse& use : uses.by_lock) out.print(" {:#x}: {}\n", use.id, use.name);
    }
  }

  bool threads_ = false, locks_ = false;
};

}  // namespace

extern const CommandInfo lock_report_command{"lock report", "", "Show how often each lock was taken and waited for",
                                             make_command<LockReport>};
extern const CommandInfo lock_info_command{"lock info", "", "List the locks and the threads of a recording",
                                           make_command<LockInfo>};

}  // namespace sonde::features
