// `data convert --to-ctf`: a recording's records as events, under the names that viewers know from perf.
#pragma once
#include "features/data/ctf_writer.h"
#include "resolve/recording.h"
#include "resolve/sample_filter.h"

namespace sonde::features {

struct CtfChoice {
  bool with_tasks = false;  // Their names, forks, exits and mappings.
  bool time_of_day = false;
};

// Uses up the recording's one pass, and returns the number of samples written.
Result<uint64_t> write_ctf(CtfWriter& writer, resolve::Recording& recording, const resolve::SampleFilter& filter,
                           CtfChoice choice, Notes& notes);

}  // namespace sonde::features
