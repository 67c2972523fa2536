// The user's own code in a run of `script`: a filter library, and a Python script that takes the place of the text.
#pragma once
#include "command/input_options.h"
#include "features/script/plugins/sample_hook.h"
#include "features/script/script_formatter.h"

namespace sonde::features {

class FilterLibrary;
class PythonScript;

class ScriptPlugins : public SampleHook {
 public:
  ScriptPlugins();
  ~ScriptPlugins() override;

  cli::OptionTable table();

  // Does what the options and operands ask for in place of reading samples, such as a listing. Empty if that is
  // nothing.
  Result<std::optional<Exit>> run_errand(std::span<const std::string> operands, command::InputOptions& input,
                                         Context& context);

  // In this order. The first comes before the recording is opened.
  Result<> load(resolve::RecordingOptions& options, Context& context);
  Result<> start(const resolve::Recording& recording, const ScriptPlan& plan, Context& context);
  Result<Exit> finish();

  bool is_used() const { return filter_ || python_; }
  bool has_script() const { return python_ != nullptr; }
  bool wants_more() const;
  // Writes a record's text so that it keeps its place among what the filter prints.
  void write(ScriptChunk& chunk, ScriptWriter& writer, Output& out) const;

  bool passes_early(const HookedSample& hooked) override;
  bool passes(const HookedSample& hooked) override;
  void take_side_band(const perfdata::OrderedRecord& record) override;

 private:
  Result<> choose_script(std::span<const std::string> arguments);
  Result<Exit> generate_script(command::InputOptions& input, Context& context) const;

  std::optional<std::string> script_, generated_, filter_name_;
  std::vector<std::string> script_words_, filter_arguments_;
  bool lists_scripts_ = false, lists_filters_ = false, all_cpus_ = false, reads_pipe_ = false;
  std::unique_ptr<FilterLibrary> filter_;
  std::unique_ptr<PythonScript> python_;
};

}  // namespace sonde::features
