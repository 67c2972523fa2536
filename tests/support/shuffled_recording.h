// Seeded recordings for property tests.
#pragma once
#include "support/recording_builder.h"

namespace sonde::testing {

// Processes that fork, exec and map over each other, and samples with stacks in them, all in the order of time.
RecordingBuilder random_recording(uint64_t seed, size_t samples);

// The same records, in one of the orders that a recorder's rounds allow.
RecordingBuilder shuffle_within_rounds(const RecordingBuilder& sorted, uint64_t seed);

}  // namespace sonde::testing
