#include "command/viewing/stack_source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "profile/stacks/stack_folding.h"

namespace sonde::command {
namespace {

// Recordings, archives and compressed files all have a NUL near their start.
bool starts_as_text(int fd) {
  std::array<std::byte, 4096> bytes;
  const std::string_view start = as_text(std::span(bytes).first(read_fully_at(fd, bytes, 0).value_or(0)));
  return !start.empty() && start.find('\0') == start.npos && !start.starts_with("PERFILE") &&
         !start.starts_with("2ELIFREP");
}

bool starts_as_utf16(int fd) {
  std::array<std::byte, 2> mark{};
  std::ignore = read_fully_at(fd, mark, 0);
  return as_text(mark) == "\xff\xfe" || as_text(mark) == "\xfe\xff";
}

// A pipe's start cannot be looked at and then read again.
Result<UniqueFd> copy_of_stream(const std::string& path) {
  const std::string what = fmt::format("cannot read '{}'", path);
  const UniqueFd stream(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!stream) return fail_errno(what, errno);
  if (::isatty(stream.get()))
    return fail(what, "it is a terminal", "pipe a recording or folded stacks in, or name a file with -i");
  UniqueFd copy = SONDE_TRY(make_temporary_file());
  for (Bytes buffer(1 << 20);;) {
    const auto size = read_fully(stream.get(), buffer);
    if (!size) return fail_errno(what, size.error());
    if (const auto written = write_fully(copy.get(), std::span(buffer).first(*size)); !written)
      return fail_errno("cannot keep a copy of the input", written.error(), "set TMPDIR to a directory with room");
    if (*size < buffer.size()) return copy;
  }
}

// "-" is standard input.
Result<ReadStacks> read_stack_input(const std::string& path, const StackOptions& options, Context& context) {
  std::error_code ignored;
  const bool is_stream = path == "-" || std::filesystem::is_fifo(path, ignored);
  const Result<UniqueFd> file = is_stream ? copy_of_stream(path) : open_regular_file(path);
  if (!file && is_stream) return Failure(file.error());
  const std::string name = path == "-" ? "standard input" : path;
  if (struct stat status{}; is_stream && ::fstat(file->get(), &status) == 0 && status.st_size == 0)
    return fail(fmt::format("cannot draw {}", name), "it is empty", "name a recording with -i FILE");
  const std::string readable = is_stream ? fmt::format("/proc/self/fd/{}", file->get()) : path;
  if (file && starts_as_utf16(file->get())) return fail("cannot draw " + name, "it is UTF-16 text", "save it as UTF-8");
  if (!file || !starts_as_text(file->get())) return options.read_recording(readable, context);
  SONDE_TRY(options.check_suits_folded(name));
  ReadStacks folded{SONDE_TRY(profile::parse_folded(SONDE_TRY(read_file(readable)), name))};
  folded.profile.origin.file = printable(base_name(name));
  return folded;
}

}  // namespace

cli::OptionTable StackSource::options() {
  const auto add_p_value = [this](std::string_view value) -> Result<> {
    p_values_.emplace_back(value);
    return {};
  };
  const cli::OptionTable recording = noting_use(recorder_.options());
  const auto for_recorder = [&](std::string_view name) { return cli::picked_options(recording, name).front().action; };
  const cli::OptionTable own{
      {0, "diff=OLD", &baseline_, "Colour by what changed since this recording or these folded stacks"},
      {0, "title=TEXT", &title_, "Put this at the top"},
      {'e', "event=NAME", &stacks_.event, "The event to show or to record; wall is running and waiting together"},
      {'p', "", cli::with_value(add_p_value), "Record these running processes, by id or by name; with -i, as --parent"},
      {0, "pid=LIST", &stacks_.filter.pids, "Record these running processes; with -i, only their samples"},
      {'t', "tid=LIST", &stacks_.filter.tids, "Record these running threads; with -i, only their samples"},
      {0, "with-children", for_recorder("with-children"), "With -p: also the children that already run"},
      {'a', "all-cpus", for_recorder("all-cpus"), "Record the whole machine"},
      {'F', "freq=HZ", for_recorder("freq"), "When recording: take this many samples a second"},
      {0, "call-graph=MODE", for_recorder("call-graph"), "When recording: get stacks by fp, dwarf or lbr"},
      {0, "off-cpu", for_recorder("off-cpu"), "When recording: record waiting too"},
      {0, "heap=VIEW",
       cli::with_value(std::bind_front(&StackSource::take_heap_option, this, for_recorder("heap")),
                       cli::Action::Takes::attached_value),
       "Show the heap: live (the default), peak or allocated. When recording, record it; a size is as for record"},
      {0, "jit", for_recorder("jit"), "With a command: make Python, Node.js, Java and .NET name their code"},
      {0, "save=FILE", &saved_, "When recording: keep the recording in this file"},
      {'g', "", cli::ignored(), ""},  // Stacks are always recorded.
  };
  return cli::overriding(cli::overriding(own, stacks_.table()), noting_use(recorder_.settings().feature_options()));
}

cli::OptionTable StackSource::noting_use(cli::OptionTable recording) {
  for (cli::Option& option : recording) {
    option.action.apply = [this, apply = option.action.apply](std::string_view value) {
      has_recording_options_ = true;
      return apply(value);
    };
  }
  return recording;
}

Result<> StackSource::take_heap_option(const cli::Action& for_recorder, std::string_view value) {
  if (value.empty() || !std::isdigit(value.front() & 0xff)) return stacks_.choose_heap_view(value);
  return for_recorder.apply(value);
}

// With -i, -p, --pid and --tid filter as they do in `report`. Without, they name what is to be recorded.
Result<> StackSource::settle_target(capture::TargetOptions& target) {
  if (stacks_.input.input) {
    if (!p_values_.empty()) stacks_.caller_pattern = p_values_.back();
    return {};
  }
  const auto check = [](Result<> added, std::string_view option, std::string_view list) {
    if (!added && added.error().what.empty()) added.error().what = fmt::format("cannot use '{}' for {}", list, option);
    return added;
  };
  std::ranges::move(std::exchange(stacks_.filter.pids, {}), std::back_inserter(p_values_));
  for (const std::string& list : p_values_) SONDE_TRY(check(target.add_processes(list), "--pid", list));
  for (const std::string& id : std::exchange(stacks_.filter.tids, {}))
    SONDE_TRY(check(target.add_threads(id), "--tid", id));
  return {};
}

Result<> StackSource::settle(std::span<const std::string> command) {
  capture::TargetOptions& target = recorder_.settings().target;
  SONDE_TRY(settle_target(target));
  records_running_tasks_ = target.names_tasks() || target.all_cpus;
  records_ = records_running_tasks_ || !command.empty();
  if (!records_ && (has_recording_options_ || !saved_.empty())) {
    return fail_usage("options for recording need a command or -p", {},
                      "add '-- COMMAND', or leave them out to draw a recording");
  }
  if (command.size() == 1 && ::access(command[0].c_str(), R_OK) == 0 && ::access(command[0].c_str(), X_OK) != 0)
    return fail_usage(fmt::format("cannot run '{}'", command[0]), "it is not a program",
                      "to draw it, put -i before it");
  if (records_ && stacks_.input.input)
    return fail_usage("-i and a command or -a exclude each other", {}, "to keep the recording, use --save FILE");
  stacks_.details.marks_waiting = true;
  if (records_ && saved_.empty()) scratch_ = SONDE_TRY(make_temporary_file());
  input_ = scratch_ ? fmt::format("/proc/self/fd/{}", scratch_.get()) : records_ ? saved_ : stacks_.input.path();
  return {};
}

std::vector<std::string> StackSource::files() const {
  std::vector<std::string> files = stacks_.input.files();
  files.insert(files.end(), {input_, baseline_.value_or("")});
  return files;
}

Result<Exit> StackSource::record(std::span<const std::string> command, Context& context,
                                 std::function<void()> started) {
  capture::RecordOptions& options = recorder_.settings();
  if (std::ranges::count(perfdata::heap_event_names, stacks_.event)) {
    options.heap_interval = options.heap_interval.value_or(capture::usual_heap_interval);
  } else if (stacks_.event != "wall" && !stacks_.event.empty()) {
    options.session.selection.requests.push_back({std::exchange(stacks_.event, {})});
  }
  options.command_lines = stacks_.wants_command_lines();
  options.stacks.is_wanted = true;
  options.output = input_;
  options.started = std::move(started);
  return recorder_.run(command, context);
}

Result<ReadStacks> StackSource::read(Context& context) const {
  ReadStacks stacks = SONDE_TRY(read_stack_input(input_, stacks_, context));
  if (title_) stacks.profile.origin.title = printable(*title_);
  return stacks;
}

Result<ReadStacks> StackSource::read_baseline(Context& context) const {
  return read_stack_input(baseline_.value(), stacks_, context);
}

Result<profile::StackProfile> StackSource::compare(profile::StackProfile before, profile::StackProfile after) const {
  const auto is_folded = [](const profile::StackProfile& profile) {
    return profile.threads.size() == 1 && profile.threads[0].name.empty();
  };
  for (const profile::StackProfile* profile : {&before, &after}) {
    if (std::ranges::any_of(profile->events, &profile::StackEvent::is_baseline))
      return fail(fmt::format("cannot compare '{}'", profile->origin.title), "it has two counts on each line already",
                  "leave out --diff");
  }
  if (is_folded(before) != is_folded(after)) {
    profile::StackProfile& recorded = is_folded(before) ? after : before;
    const std::vector<profile::StackMeasure> measures = profile::list_measures(recorded.events);
    Output text;
    stacks_.write_folded(text, recorded, measures[SONDE_TRY(profile::find_measure(measures, stacks_.event))]);
    profile::StackProfile::Origin origin = std::move(recorded.origin);
    recorded = SONDE_TRY(profile::parse_folded(text.text(), origin.title));
    recorded.origin = std::move(origin);
  }
  profile::keep_what_both_measured(before, after);
  profile::StackProfile both = profile::join_for_comparison(before, after);
  if (!profile::has_common_measure(both.events)) {
    return fail(fmt::format("cannot compare with '{}'", baseline_.value()),
                "the two have samples of no event in common", "record both with the same options");
  }
  return both;
}

// A page can show its idle threads again, unless it is a comparison, whose threads are merged.
Result<web::PageStart> StackSource::page_start(std::span<const profile::StackMeasure> measures) const {
  return web::PageStart{SONDE_TRY(profile::find_measure(measures, stacks_.event)),
                        stacks_.roots.value_or(profile::StackRoots::command), stacks_.idle_share && !compares(),
                        stacks_.idle_share.value_or(profile::usual_idle_share)};
}

}  // namespace sonde::command
