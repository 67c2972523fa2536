// --filter on an event that is no tracepoint: comparisons of a sample's own fields, as in "period > 1000, cpu == 0 ||
// cpu == 2".
#pragma once
#include "base/result.h"
#include "perfdata/sample.h"

namespace sonde::events {

class SampleCondition {
 public:
  // `attr` must sample the fields. An error has only a cause and a remedy.
  static Result<SampleCondition> parse(std::string_view text, const perfdata::Attr& attr);

  bool is_met_by(const perfdata::Sample& sample) const;

 private:
  struct Comparison {
    uint64_t (*field)(const perfdata::Sample&);
    bool (*test)(uint64_t, uint64_t);
    uint64_t value;
  };
  static Result<Comparison> parse_comparison(std::string_view text, const perfdata::Attr& attr);

  std::vector<std::vector<Comparison>> clauses_;  // One comparison of each must hold.
};

}  // namespace sonde::events
