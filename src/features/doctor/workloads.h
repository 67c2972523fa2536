// Small programs whose profiles are known, built into sonde. `test -w` runs them, and so does the self-test.
#pragma once
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace sonde::features {

struct Workload {
  std::string_view name;
  std::string_view operands;  // All are optional: "SECONDS THREADS".
  Result<> (*run)(std::span<const std::string> operands);
};

std::span<const Workload> all_workloads();
Result<> run_workload(std::string_view name, std::span<const std::string> operands);

// What the workload bpfloop calls its program.
inline constexpr std::string_view bpf_workload_name = "sonde_bpf_loop";

}  // namespace sonde::features
