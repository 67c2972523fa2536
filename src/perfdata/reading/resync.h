// Finds the way back to the records after a stretch of damage.
#pragma once
#include "perfdata/reading/input.h"
#include "perfdata/record.h"

namespace sonde::perfdata {

// The bytes are at least as long as a header.
RecordHeader read_record_header(ByteSpan bytes, ByteOrder order);

// False if no recorder would write it. A type that is merely unknown passes, as it may be a later perf's.
bool could_be_header(const RecordHeader& header);

// Moves on by at least one byte, to where several sound records follow one another. False if the input ends first.
Result<bool> skip_damage(Input& input, ByteOrder order);

}  // namespace sonde::perfdata
