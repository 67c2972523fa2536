#include "support/shuffled_recording.h"

#include <random>

namespace sonde::testing {

RecordingBuilder random_recording(uint64_t seed, size_t samples) {
  constexpr uint64_t page = 0x1000;
  std::mt19937_64 random(seed);
  RecordingBuilder built({timer_event(perfdata::sample_field::callchain)});
  int32_t last_pid = 1;
  for (uint64_t time = 1000; samples > 0; time += 1000) {
    const auto pid = static_cast<int32_t>(1 + random() % last_pid);
    const uint64_t choice = random() % 20;
    if (choice == 0) {
      built.fork(time, pid, ++last_pid);
    } else if (choice == 1) {
      built.exec(time, pid, "job" + std::to_string(random() % 3));
    } else if (choice < 5) {
      const uint64_t start = page * (1 + random() % 6), length = page * (1 + random() % 3);
      built.map(time, pid, start, length, "/missing/lib" + std::to_string(random() % 4));
    } else {
      std::vector<uint64_t> stack(1 + random() % 5);
      for (uint64_t& address : stack) address = page * (1 + random() % 8) + 16;
      built.sample(time, pid, stack, 1 + random() % 3);
      --samples;
    }
  }
  return built;
}

// Each record goes into the round of its time or the next one, and within a round into one of a few CPUs' runs.
RecordingBuilder shuffle_within_rounds(const RecordingBuilder& sorted, uint64_t seed) {
  std::mt19937_64 random(seed);
  const size_t per_round = 1 + random() % 60, cpus = 1 + random() % 8;
  std::vector<std::vector<std::vector<Bytes>>> rounds(sorted.records.size() / per_round + 2,
                                                      std::vector<std::vector<Bytes>>(cpus));
  for (size_t i = 0; i < sorted.records.size(); ++i) {
    const bool is_late = i % per_round != 0 && random() % 3 == 0;  // The first is on time, so no round is empty.
    rounds[i / per_round + is_late][random() % cpus].push_back(sorted.records[i]);
  }
  RecordingBuilder shuffled(sorted.events);
  for (const auto& round : rounds) {
    for (const std::vector<Bytes>& run : round) shuffled.records.insert(shuffled.records.end(), run.begin(), run.end());
    shuffled.end_round();
  }
  return shuffled;
}

}  // namespace sonde::testing
