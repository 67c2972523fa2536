#include "features/bench/benchmark.h"

#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {

cli::Action bench_count(uint32_t* count, uint32_t most) {
  return cli::with_value([count, most](std::string_view text) -> Result<> {
    const auto number = parse_unsigned(text);
    if (!number || *number == 0 || *number > most)
      return cli::bad_value(fmt::format("it is not a number from 1 to {}", most));
    *count = *number;
    return {};
  });
}

void print_bench_time(const BenchRun& run, std::string_view title, double seconds) {
  if (run.is_simple) return run.out.print("{:.3f}\n", seconds);
  run.out.print("{}\n     Total time: {:.3f} [sec]\n", title, seconds);
}

void print_bench_rate(const BenchRun& run, std::string_view title, double seconds, uint64_t operations) {
  print_bench_time(run, title, seconds);
  const double rate = static_cast<double>(operations) / seconds;
  if (!run.is_simple) run.out.print("\n {:14.6f} usecs/op\n {:14.0f} ops/sec\n", 1e6 / rate, rate);
}

BenchMean::BenchMean(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  value = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double each : values) squares += (each - value) * (each - value);
  if (values.size() > 1 && value > 0) error_percent = 100 * std::sqrt(squares / (count - 1) / count) / value;
}

}  // namespace sonde::features
