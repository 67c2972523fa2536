// Counts in a recording, in the records that perf's `stat record` writes.
#pragma once
#include "base/notes.h"
#include "features/stat/counts.h"
#include "perfdata/writing/writer.h"

namespace sonde::features {

class CountWriter {
 public:
  // `first` gives the places of the counters, which later readings share. The file must outlive the writer.
  static Result<CountWriter> start(const perfdata::OutputFile& file, const CountSetup& setup,
                                   const events::Readings& first, uint32_t interval_ms, perfdata::Features features);

  // As in perf, an interval's record holds what was counted in it, and the final one the totals.
  Result<> write_round(const events::Readings& counted, uint64_t time_ns, bool is_final);
  Result<> finish() { return writer_.finish(); }

 private:
  CountWriter(perfdata::Writer writer, std::vector<int> threads)
      : writer_(std::move(writer)), threads_(std::move(threads)) {}

  perfdata::Writer writer_;
  std::vector<int> threads_;
};

struct CountFile {
  struct Round {
    events::Readings counted;
    uint64_t time_ns = 0;
    bool is_final = false;
  };

  CountSetup setup;  // Without metrics.
  std::vector<std::string> command_line;
  bool has_intervals = false;
  perfdata::Features machine;
  std::vector<Round> rounds;
};

Result<CountFile> read_count_file(const std::string& path, bool force, Notes& notes);

}  // namespace sonde::features
