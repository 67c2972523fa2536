// -D, which `report` and `script` share.
#pragma once
#include "command/input_options.h"
#include "text/record_dump.h"

namespace sonde::command {

class Dump {
 public:
  // Sets the options by which the recording is to be opened, so that every record comes here, on one thread.
  // Unless they are to be sorted, records are printed as they are read, and print() must not be called.
  Dump(InputOptions& input, Output& out, bool is_sorted = true);

  // For each record of an ordered pass.
  void print(const perfdata::OrderedRecord& record, const resolve::Recording& recording, resolve::Worker& worker);
  void finish(const resolve::Recording& recording);

 private:
  Output& out_;
  text::RecordDump records_{out_};
};

// The whole of `report -D`.
Result<> dump_recording(InputOptions& input, Context& context, bool is_sorted = true);

// -D, for a command that then calls that.
cli::Option dump_option(bool* wanted);

}  // namespace sonde::command
