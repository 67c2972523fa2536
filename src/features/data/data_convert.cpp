// `data convert --to-json`.
#include <filesystem>

#include <fmt/format.h>

#include "base/text.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "command/result_file.h"
#include "command/typed_command.h"
#include "features/data/perf_json.h"

namespace sonde::features {
namespace {

class DataConvert : public Command {
 public:
  cli::OptionTable options() override {
    return cli::OptionTable{
               {0, "to-json=FILE", &json_path_,
                "Write every sample to this file; - is standard output. With -f it may exist"},
               {0, "time=SPANS", &filter_.times, "Only samples in START,STOP (seconds), or in 0%-10%"},
               {0, "cmdline", &with_arguments_, "Include the recorded command's arguments, which can hold passwords"},
           } +
           input_.table() + cli::refused_options("to-ctf all tod");
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    if (json_path_.empty())
      return fail_usage("no output is named", {}, "add --to-json FILE, or see 'sonde export' for other formats");
    if (std::error_code ignored;
        !input_.recording.reading.force && std::filesystem::is_regular_file(json_path_, ignored))
      return fail(fmt::format("cannot write '{}'", json_path_), "it exists", "add --force to replace it");
    command::ResultFile file = SONDE_TRY(command::ResultFile::open(json_path_, input_.files()));
    input_.recording.names_kernel = true;
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    const auto filter = SONDE_TRY(resolve::SampleFilter::make(filter_, recording->metadata()));
    const command::TypedCommand typed(context.catalog, recording->metadata().features.command_line(), with_arguments_);
    uint64_t samples = 0;
    SONDE_TRY(file.write(context, [&](Output& out) -> Result<> {
      samples = SONDE_TRY(write_perf_json(out, *recording, filter, typed.words(), context.notes));
      return {};
    }));
    command::note_gaps(*recording, context.notes);
    if (!file.is_standard_output())
      context.notes.note(fmt::format("wrote {} to '{}'", counted(samples, "sample"), json_path_));
    return {};
  }

 private:
  command::InputOptions input_;
  resolve::FilterOptions filter_;
  std::string json_path_;
  bool with_arguments_ = false;
};

}  // namespace

extern const CommandInfo data_convert_command{"data convert", "", "Write every sample of a recording as JSON",
                                              make_command<DataConvert>};

}  // namespace sonde::features
