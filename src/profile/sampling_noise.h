// Whether the difference between two sampled amounts is more than chance. docs/diff.md gives the model.
#pragma once
#include <cmath>
#include <cstdint>

namespace sonde::profile {

// What one recording saw of a function.
struct Measured {
  uint64_t samples = 0;
  uint64_t period = 0;
  double usual_period = 0;  // The recording's mean: what a sample would have weighed, where there is none.
};

// Chance alone gives a score beyond this, either way, at most 3 times in 1000.
constexpr double noise_limit = 3;

// The change in standard deviations, positive for growth.
double noise_score(Measured before, Measured after);

inline bool is_within_noise(Measured before, Measured after) {
  return std::abs(noise_score(before, after)) < noise_limit;
}

}  // namespace sonde::profile
