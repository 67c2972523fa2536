// Ranges of addresses that cover each other as time passes. Each links to the one before it, so any of them stands for
// the state at its time, and a history branches at no cost, as that of a process does at a fork.
//
// Every 32nd range can index the last 32, every 512th the last 512, and so on, so a search takes logarithmic time. An
// index is made only once searches have cost as much as it will, which keeps many short branches cheap.
#pragma once
#include <memory>
#include <vector>

#include "base/address.h"

namespace sonde::image {

class HistoricRange {
 public:
  // `previous` is null for the first, and must last for as long as this one is searched.
  HistoricRange(RuntimeAddress start, RuntimeAddress end, const HistoricRange* previous);
  HistoricRange(const HistoricRange&) = delete;
  HistoricRange& operator=(const HistoricRange&) = delete;
  ~HistoricRange();

  const HistoricRange* previous() const { return previous_; }
  uint64_t number() const { return number_; }  // How many came before it.

  // The latest range up to this one that covers the address, or null. Safe across threads.
  const HistoricRange* find(RuntimeAddress address) const;

 private:
  struct Run;

  const Run* indexed_run() const;

  RuntimeAddress start_, end_;
  const HistoricRange* previous_;
  uint64_t number_;
  std::vector<std::unique_ptr<Run>> runs_;  // Those that end with this range, the shortest first.
};

}  // namespace sonde::image
