#include "features/script/plugins/script_plugins.h"

#include <csignal>
#include <cstdio>

#include <fmt/format.h>

#include "base/text.h"
#include "command/result_file.h"
#include "features/script/plugins/filter_library.h"
#include "features/script/plugins/installed_scripts.h"
#include "features/script/python/python_script.h"
#include "features/script/python/starter_script.h"
#include "features/script/script_report.h"

namespace sonde::features {
namespace {

std::atomic<bool> script_is_interrupted = false;

// The first Ctrl-C lets a script print what it has found. The second ends sonde.
void catch_one_interrupt() {
  struct sigaction action{};
  if (::sigaction(SIGINT, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;
  action.sa_handler = [](int) { script_is_interrupted = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  ::sigaction(SIGINT, &action, nullptr);
}

bool names_python(std::string_view word) {
  return equals_ignoring_case(word, "python") || equals_ignoring_case(word, "py");
}
bool names_perl(std::string_view word) {
  return equals_ignoring_case(word, "perl") || equals_ignoring_case(word, "pl");
}

Failure refuse_perl() {
  return fail_usage("Perl scripts are not supported", {}, "'sonde script -g python' starts one in Python");
}

}  // namespace

ScriptPlugins::ScriptPlugins() = default;
ScriptPlugins::~ScriptPlugins() = default;

cli::OptionTable ScriptPlugins::table() {
  const auto add_argument = [this](std::string_view text) -> Result<> {
    filter_arguments_.emplace_back(text);
    return {};
  };
  return {
      {'s', "script=FILE", &script_,
       "Give the samples to this Python script instead of printing them; the words after the options are its own"},
      {'g', "gen-script=python|FILE", &generated_,
       "Write a script with a handler for each of the recording's events, as perf-script.py or FILE.py"},
      {'l', "list", &lists_scripts_, "List the scripts that can be run by name"},
      {'a', "all-cpus", &all_cpus_, "Record the whole machine for a script that is run by name"},
      {0, "dlfilter=FILE", &filter_name_, "Let this shared library decide which samples to keep"},
      {0, "dlarg=TEXT", cli::with_value(add_argument), "Give that library an argument; may be repeated"},
      {0, "list-dlfilters", &lists_filters_, "List the filter libraries here and in perf's folder"},
  };
}

Result<std::optional<Exit>> ScriptPlugins::run_errand(std::span<const std::string> operands,
                                                      command::InputOptions& input, Context& context) {
  reads_pipe_ = input.path() == "-";
  if (lists_scripts_) list_installed_scripts(context);
  if (lists_filters_) list_filter_libraries(context.out, context.notes.verbosity() > 0);
  if (script_ == "lang") context.out.print("  {0:<42} [Python]\n  {1:<42} [Python]\n", "Python", "py");
  if (lists_scripts_ || lists_filters_ || script_ == "lang") return Exit();
  if (generated_) return SONDE_TRY(generate_script(input, context));
  if (!filter_arguments_.empty() && !filter_name_) return fail_usage("--dlarg needs --dlfilter");

  if (!script_ && !operands.empty()) {
    const std::string& word = operands.front();
    const auto is_short_for = [&](std::string_view whole) { return word.size() >= 3 && whole.starts_with(word); };
    if (is_short_for("report")) return SONDE_TRY(run_script_report(operands.subspan(1), input.path(), context));
    if (is_short_for("record") || is_installed_script(word)) {
      std::vector<std::string> words(operands.begin() + is_short_for("record"), operands.end());
      if (all_cpus_ && !words.empty() && !words.front().ends_with("top")) words.insert(words.begin() + 1, "-a");
      const WrapperRun run = is_short_for("record") ? WrapperRun::record : WrapperRun::both;
      return SONDE_TRY(run_script_wrappers(run, words, input.path(), context));
    }
    if (!word.ends_with(".py")) {
      return fail_usage(fmt::format("unexpected word '{}'", printable(word)), "no script has that name",
                        "name a recording with -i FILE; 'sonde script -l' lists the scripts");
    }
    script_ = word;
    operands = operands.subspan(1);
  }
  if (all_cpus_) return fail_usage("-a needs a script that records", {}, "'sonde script -l' lists them");
  if (script_) SONDE_TRY(choose_script(operands));
  return std::nullopt;
}

Result<> ScriptPlugins::choose_script(std::span<const std::string> arguments) {
  std::string_view name = *script_;
  const std::string_view language = name.substr(0, name.find(':'));
  if (language != name && names_perl(language)) return refuse_perl();
  if (language != name && names_python(language)) {
    name.remove_prefix(language.size() + 1);
  } else if (name.ends_with(".pl")) {
    return refuse_perl();
  }
  const std::optional<std::string> path = find_script_file(std::string(name));
  if (!path) {
    return fail(fmt::format("cannot run the script '{}'", printable(name)), "there is no such file",
                "'sonde script -g python' writes one to start from");
  }
  script_words_ = {*path};
  script_words_.insert(script_words_.end(), arguments.begin(), arguments.end());
  return {};
}

Result<Exit> ScriptPlugins::generate_script(command::InputOptions& input, Context& context) const {
  if (names_perl(*generated_) || generated_->ends_with(".pl")) return refuse_perl();
  if (!names_python(*generated_) && !generated_->ends_with(".py")) {
    return fail_usage(fmt::format("cannot write a script in '{}'", printable(*generated_)), {},
                      "give -g python, or a file name that ends in .py");
  }
  const std::string path = names_python(*generated_) ? "perf-script.py" : *generated_;
  command::ResultFile file = SONDE_TRY(command::ResultFile::open(path, input.files()));
  const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input.open(context));
  SONDE_TRY(file.write(context, [&](Output& out) -> Result<> {
    write_starter_script(out, recording->metadata(), context.notes);
    return {};
  }));
  context.notes.note(fmt::format("wrote '{0}'; run it with 'sonde script -s {0}'", printable(path)));
  return Exit();
}

Result<> ScriptPlugins::load(resolve::RecordingOptions& options, Context& context) {
  if (filter_name_) filter_ = SONDE_TRY(FilterLibrary::load(*filter_name_, filter_arguments_, context.notes));
  if (!script_words_.empty()) python_ = SONDE_TRY(PythonScript::load(script_words_));
  // Their code expects one thread, and some of Python's modules insist that it is the first.
  if (is_used()) options.threads = 1;
  if (!python_) return {};
  options.reading.observer = [this, other = std::move(options.reading.observer)](
                                 perfdata::Record record, uint64_t offset, const perfdata::Metadata& metadata) {
    if (other) other(record, offset, metadata);
    if (!is_from_kernel(record.type())) python_->take_count_record(record);
  };
  return {};
}

Result<> ScriptPlugins::start(const resolve::Recording& recording, const ScriptPlan& plan, Context& context) {
  if (!is_used()) return {};
  SONDE_TRY(context.out.flush());
  if (filter_) SONDE_TRY(filter_->start(recording, plan.filter));
  if (!python_) return {};
  catch_one_interrupt();
  python_->start({recording, plan.formats, plan.code.files, plan.style.max_stack, plan.style.inlines}, context);
  return {};
}

bool ScriptPlugins::wants_more() const {
  // The recorder at the other end of a pipe has had the Ctrl-C too, and has still to send what it holds.
  return !(filter_ && filter_->has_failed()) && !(python_ && python_->has_ended()) &&
         (reads_pipe_ || !script_is_interrupted);
}

void ScriptPlugins::write(ScriptChunk& chunk, ScriptWriter& writer, Output& out) const {
  if (!filter_) return;
  if (chunk.gaps.empty()) {
    if (chunk.text.size() > 0) std::fwrite(chunk.text.view().data(), 1, chunk.text.size(), stdout);
    return chunk.text.clear();
  }
  std::fflush(stdout);
  writer.write(chunk);
  (void)out.flush();  // A failure sticks, and is reported in the end.
}

bool ScriptPlugins::passes_early(const HookedSample& hooked) { return !filter_ || filter_->passes_early(hooked); }

bool ScriptPlugins::passes(const HookedSample& hooked) {
  return (!filter_ || filter_->passes(hooked)) && (!python_ || python_->passes(hooked));
}

void ScriptPlugins::take_side_band(const perfdata::OrderedRecord& record) {
  if (python_) python_->take_side_band(record);
}

Result<Exit> ScriptPlugins::finish() {
  if (!is_used()) return Exit();
  const Result<Exit> exit = python_ ? python_->finish() : Exit();
  const Result<> stopped = filter_ ? filter_->stop() : Result<>();
  if (std::fflush(stdout) != 0 || std::ferror(stdout)) return fail_errno("cannot write the output", errno);
  SONDE_TRY(stopped);
  return exit && script_is_interrupted ? Exit::by_signal(SIGINT) : exit;
}

}  // namespace sonde::features
