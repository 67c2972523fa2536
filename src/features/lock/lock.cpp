// `lock`: who waited for the kernel's locks, from a recording or live.

#include <ranges>

#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/borrowed_options.h"
#include "command/input_options.h"
#include "command/record_command.h"
#include "command/recording_notes.h"
#include "command/result_file.h"
#include "features/lock/lock_text.h"
#include "kernel/machine.h"

namespace sonde::features {

namespace {

class LockRecord : public command::RecordCommand {
 public:
  LockRecord() { settings().session.sampling.call_graph = {.mode = events::CallGraph::Mode::fp, .max_frames = 8}; }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    const std::string names[] = {"lock:contention_begin", "lock:contention_end"};
    if (!SONDE_TRY(kernel::has_tracepoint(context.kernel, names[0])))
      return fail("cannot record waits for locks", "this kernel has no " + names[0], "it needs Linux 5.19 or later");
    request_tracepoints(names);
    return command::RecordCommand::run(command, context);
  }
};

Result<std::vector<const LockFigure*>> parse_lock_figures(std::string_view text) {
  std::vector<const LockFigure*> chosen;
  for (const std::string_view word : split_list(text)) {
    const auto found = std::ranges::find(lock_figures(), lower_case(word), &LockFigure::name);
    if (found == lock_figures().end()) {
      return cli::bad_value(fmt::format("'{}' is not a column", word),
                            "use contended, wait_total, wait_max, wait_min or avg_wait");
    }
    chosen.push_back(&*found);
  }
  if (chosen.empty()) return cli::bad_value("it names no column");
  return chosen;
}

class LockContention : public Command {
 public:
  cli::OptionTable options() override {
    const cli::OptionTable targets = cli::picked_options(capture::target_options(recorder_.settings().target),
                                                         "a:all-cpus C:cpu p:pid with-children t:tid");
    const cli::OptionTable own{
        {'b', "use-bpf", &is_live_, "Watch a command or a target now, instead of reading a file; needs no BPF"},
        {'t', "threads", &by_thread_, "A row for each thread instead of each caller"},
        {'l', "lock-addr", &by_address_, "A row for each lock"},
        {'o', "lock-owner", &query_.blames_owners, "A row for each thread that held the lock, and woke the waiter"},
        {0, "lock-cgroup", &by_cgroup_, "A row for each cgroup"},
        {'G', "cgroup-filter=CGROUPS", &query_.cgroups, "Only the waits of tasks in these cgroups"},
        {'E', "entries=N", &max_rows_, "Show only the first N rows"},
        {'k', "key=COLUMNS", cli::parsed_into(&order_, parse_lock_figures),
         "Sort by contended, wait_total (the default), wait_max, wait_min, avg_wait"},
        {'F', "field=COLUMNS", cli::parsed_into(&style_.figures, parse_lock_figures), "Show these columns"},
        {'Y', "type-filter=TYPES", cli::with_value([this](std::string_view text) { return add_types(text); }),
         "Only locks of these types, such as spinlock, mutex, rwsem or rwlock:R"},
        {'L', "lock-filter=LOCKS", &query_.locks, "Only the locks with these addresses or symbols"},
        {'S', "callstack-filter=NAMES", &query_.functions, "Only waits with one of these functions in their stack"},
        {0, "max-stack=N", &max_stack_, "Use this many frames of each stack; 8 by default"},
        {0, "stack-skip=N", &query_.skipped_frames,
         "Skip this many frames, besides the locking code, to find the caller"},
        {'x', "field-separator=TEXT", &style_.separator, "Put this between columns, and give times in nanoseconds"},
        {0, "output=FILE", &output_path_, "Write the table here instead of to standard error"},
        {'M', "map-nr-entries=N", cli::ignored(cli::Action::Takes::value), ""},
    };
    return cli::overriding(own, input_.table() + targets) + cli::refused_options("D:dump-raw-trace J:inject-delay");
  }

  Result<Exit> run(std::span<const std::string> command, Context& context) override {
    SONDE_TRY(settle(command));
    std::optional<command::ResultFile> file;
    if (!output_path_.empty()) file.emplace(SONDE_TRY(command::ResultFile::open(output_path_, input_.files())));
    const Exit exit = is_live_ ? SONDE_TRY(watch(command, context)) : Exit();
    input_.recording.names_kernel = !by_thread_;
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    LockWaits waits = SONDE_TRY(find_lock_waits(*recording, query_, context.notes));
    for (const LockFigure* figure : order_ | std::views::reverse)
      std::ranges::stable_sort(waits.rows, std::greater(), figure->of);
    waits.rows.resize(std::min(waits.rows.size(), max_rows_));

    style_.quiet = context.notes.verbosity() < 0;
    style_.stacks = context.notes.verbosity() > 0;
    const auto print = [&](Output& out) {
      print_lock_waits(out, waits.rows, query_.by, style_);
      return out.flush();
    };
    SONDE_TRY(file ? file->write(context, print) : print(context.err));
    command::note_gaps(*recording, context.notes);
    explain(waits, context.notes);
    return exit;
  }

 private:
  Result<> add_types(std::string_view text) {
    for (const std::string_view name : split_list(text)) {
      const std::vector<uint32_t> types = lock_types_named(name);
      if (types.empty()) {
        return cli::bad_value(fmt::format("'{}' is not a type of lock", name),
                              "use spinlock, mutex, rwlock, rwsem, semaphore, rt-mutex, rwlock-rt or pcpu-sem");
      }
      query_.types.insert(query_.types.end(), types.begin(), types.end());
    }
    return {};
  }

  Result<> settle(std::span<const std::string> command) {
    using By = LockQuery::By;
    by_thread_ |= query_.blames_owners;
    if (by_thread_ + by_address_ + by_cgroup_ > 1)
      return fail_usage("-t or -o, -l and --lock-cgroup exclude each other");
    if (is_live_ && input_.input) return fail_usage("-b and -i exclude each other", "-b reads no file");
    if (!is_live_ && !command.empty()) {
      return fail_usage(fmt::format("unexpected word '{}'", printable(command.front())), {},
                        "add -b to run a command, or name a recording with -i FILE");
    }
    if (max_stack_ == 0) return fail_usage("--max-stack must be at least 1");
    query_.by = by_thread_ ? By::thread : by_address_ ? By::address : by_cgroup_ ? By::cgroup : By::caller;
    query_.max_stack = max_stack_;
    // perf passes over four frames. Live, those are its own BPF program's; in a file they are the kernel's.
    query_.kernel_only = is_live_;
    if (is_live_) return {};
    const capture::TargetOptions& target = recorder_.settings().target;
    SONDE_TRY(target.check_suits_recording());
    query_.cpus = target.cpus.value_or(std::vector<int>());
    query_.pids = target.pids;
    query_.tids = target.tids;
    return {};
  }

  // Records into a file without a name, which is gone however the command ends.
  Result<Exit> watch(std::span<const std::string> command, Context& context) {
    scratch_ = SONDE_TRY(make_temporary_file());
    capture::RecordOptions& options = recorder_.settings();
    input_.input = options.output = fmt::format("/proc/self/fd/{}", scratch_.get());
    options.files.no_build_ids = true;
    if (query_.blames_owners) options.session.selection.requests.push_back({"sched:sched_waking"});
    options.session.sampling.all_cgroups = by_cgroup_ || !query_.cgroups.empty();
    options.session.sampling.call_graph.max_frames = max_stack_;
    if (command.empty()) context.notes.note("watching; press Ctrl-C for the table");
    // The file is none of the user's business, and its losses are told when it is read.
    const int verbosity = context.notes.verbosity();
    if (verbosity == 0) context.notes.set_verbosity(-1);
    Result<Exit> exit = recorder_.run(command, context);
    context.notes.set_verbosity(verbosity);
    return exit;
  }

  void explain(const LockWaits& waits, Notes& notes) const {
    if (waits.kernel_problem) notes.warn(*waits.kernel_problem);
    if (waits.unfinished) notes.detail(counted(waits.unfinished, "wait") + " had not ended, and add no time");
    if (!style_.separator.empty()) return;
    if (waits.rows.empty() && max_rows_ > 0) notes.note("no task waited for such a lock");
  }

  command::InputOptions input_;
  LockRecord recorder_;
  UniqueFd scratch_;
  LockQuery query_;
  LockStyle style_{*parse_lock_figures("contended,wait_total,wait_max,avg_wait")};
  std::vector<const LockFigure*> order_ = *parse_lock_figures("wait_total");
  std::string output_path_;
  uint16_t max_stack_ = 8;
  size_t max_rows_ = SIZE_MAX;
  bool is_live_ = false, by_thread_ = false, by_address_ = false, by_cgroup_ = false;
};

}  // namespace

extern const CommandInfo lock_record_command{"lock record", "[--] [COMMAND...]", "Record waits for the kernel's locks",
                                             make_command<LockRecord>, cli::Operands::end_the_options};
extern const CommandInfo lock_contention_command{"lock contention", "[-b [--] [COMMAND...]]",
                                                 "Show who waited for the kernel's locks, and for how long",
                                                 make_command<LockContention>, cli::Operands::end_the_options};
extern const CommandInfo lock_script_command{"lock script", "", "Print the waits for locks, as script does",
                                             make_script_command};

}  // namespace sonde::features
