#include "profile/sampling_noise.h"

#include <algorithm>

namespace sonde::profile {
namespace {

double weight_of_one_sample(const Measured& side) {
  return side.samples ? static_cast<double>(side.period) / static_cast<double>(side.samples) : side.usual_period;
}

double deviance_term(double seen, double expected) { return seen > 0 ? seen * std::log(seen / expected) : 0; }

}  // namespace

// If the true amounts are equal, each of the samples falls on a side with a chance set by the two sampling rates. This
// is the likelihood ratio test of that binomial, which holds for few samples where the normal curve does not.
double noise_score(Measured before, Measured after) {
  double old_weight = weight_of_one_sample(before), new_weight = weight_of_one_sample(after);
  if (old_weight <= 0 || new_weight <= 0) old_weight = new_weight = 1;
  const auto all = static_cast<double>(before.samples + after.samples);
  const double expected = all * old_weight / (old_weight + new_weight);
  const double excess = static_cast<double>(after.samples) - expected;
  if (std::abs(excess) <= 0.5) return 0;
  const double seen = expected + excess - std::copysign(0.5, excess);  // Counts are whole numbers.
  const double deviance = 2 * (deviance_term(seen, expected) + deviance_term(all - seen, all - expected));
  return std::copysign(std::sqrt(std::max(deviance, 0.0)), excess);
}

}  // namespace sonde::profile
