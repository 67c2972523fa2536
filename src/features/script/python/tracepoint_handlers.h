// Calls SYSTEM__EVENT for a tracepoint's sample, or else trace_unhandled.
#pragma once
#include "features/script/python/handlers.h"
#include "features/script/python/sample_objects.h"

namespace sonde::features::python {

class TracepointHandlers {
 public:
  // Tells the script's Core module the names of the fields' values.
  TracepointHandlers(const ScriptInput& input, Handlers& handlers, SampleObjects& objects, Ref context);

  void call(const HookedSample& hooked);

 private:
  struct Event {
    const tracepoints::Tracepoint* tracepoint = nullptr;
    Ref name;
    std::vector<Ref> field_names;  // The common ones first.
    Ref handler;                   // The one that was called last,
    size_t parameters = 0;         // and how many it has.
  };

  Handlers& handlers_;
  SampleObjects& objects_;
  Ref context_;
  Ref unhandled_ = key("trace_unhandled");
  std::vector<Event> events_;
  std::vector<Ref> arguments_;
};

}  // namespace sonde::features::python
