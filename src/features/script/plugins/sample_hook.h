// Where code that the user supplies meets the records of `script`: in the order of time, on the main thread.
#pragma once
#include "resolve/recording.h"

namespace sonde::features {

struct HookedSample {
  uint32_t event;
  const perfdata::Sample& sample;
  resolve::Resolver& resolver;  // It has entered the sample's thread.
};

class SampleHook {
 public:
  virtual ~SampleHook() = default;

  // Each says whether the sample goes further. The first is asked before the command line's filters, the other after.
  virtual bool passes_early(const HookedSample&) { return true; }
  virtual bool passes(const HookedSample& hooked) = 0;
  virtual void take_side_band(const perfdata::OrderedRecord&) {}
};

}  // namespace sonde::features
