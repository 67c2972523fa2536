// The scheduler's counters: the text of /proc/schedstat, and the records in which perf stores it.
#pragma once
#include <map>

#include "perfdata/features.h"
#include "perfdata/record.h"

namespace sonde::features {

struct Schedstat {
  static constexpr int whole_cpu = -1;
  using Place = std::pair<uint32_t, int>;  // A CPU, and one of its domains.
  struct Counters {
    std::vector<uint64_t> values;
    std::string domain_name, domain_mask;
  };

  static Result<Schedstat> parse(std::string_view text);
  Bytes records() const;
  Bytes domain_feature() const;

  std::vector<std::string> counter_names(bool of_domain) const;
  Result<Schedstat> since(const Schedstat& before) const;

  uint32_t version = 0;
  uint64_t jiffies = 0;
  std::map<Place, Counters> places;
};

// Gathers a recording's two readings.
class SchedstatReader {
 public:
  void take(perfdata::Record record, ByteOrder order);
  Result<Schedstat> difference(const perfdata::Features& features) &&;

 private:
  Schedstat before_, after_;
};

std::string cpus_of_mask(std::string_view mask);  // "0-1" for "00000000,00000003".

}  // namespace sonde::features
