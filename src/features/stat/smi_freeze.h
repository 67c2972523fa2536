// For --smi-cost: while this lives, the CPU's counters stand still during system management interrupts.
#pragma once
#include "kernel/kernel.h"

namespace sonde::features {

class SmiFreeze {
 public:
  SmiFreeze() = default;
  SmiFreeze(const SmiFreeze&) = delete;
  SmiFreeze& operator=(const SmiFreeze&) = delete;
  ~SmiFreeze();

  Result<> start(kernel::Kernel& kernel);

 private:
  UniqueFd changed_;  // The setting's file, if it was off.
};

}  // namespace sonde::features
