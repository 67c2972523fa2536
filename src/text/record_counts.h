// How many records of each type a recording holds, as --stats shows it.
#pragma once
#include "base/output.h"
#include "perfdata/reading/reader.h"

namespace sonde::text {

// Once the recording has been read to its end.
void print_record_counts(Output& out, const perfdata::Metadata& metadata, const perfdata::RecordCounts& counts,
                         bool skips_empty = true);

}  // namespace sonde::text
