// -s: a Python script whose handlers get the samples, with the arguments that perf gives them.
#pragma once
#include "command/command.h"
#include "features/script/plugins/sample_hook.h"
#include "features/script/python/script_input.h"

namespace sonde::features {

class PythonScript : public SampleHook {
 public:
  // The words are the script's sys.argv. It does not run yet.
  static Result<std::unique_ptr<PythonScript>> load(std::vector<std::string> words);
  ~PythonScript() override;

  void start(const ScriptInput& input, Context& context);
  bool passes(const HookedSample& hooked) override;  // Never: the script prints what it likes.
  void take_side_band(const perfdata::OrderedRecord& record) override;
  // Those of `stat record`, in the file's order. They may come before start().
  void take_count_record(perfdata::Record record);
  bool has_ended() const;  // By an exception, or by sys.exit.
  Result<Exit> finish();

 private:
  class Session;
  explicit PythonScript(std::vector<std::string> words);

  std::vector<std::string> words_;
  Bytes early_records_;
  std::unique_ptr<Session> session_;
};

}  // namespace sonde::features
