// Plans and opens events on a modelled machine, and keeps what was said.
#pragma once
#include <gmock/gmock.h>

#include "events/catalog.h"
#include "events/opening/open.h"
#include "kernel/machine.h"
#include "support/machines.h"

namespace sonde::events {

namespace machines = testing::machines;

struct Rig {
  explicit Rig(testing::FakeMachine machine) : kernel(std::move(machine)) {
    targets.cpus = kernel::online_cpus(kernel);
  }

  Result<Plan> plan(const std::string& text) {
    selection.requests.clear();
    if (!text.empty()) selection.requests.push_back({text, filter});
    return plan_sampling(kernel, selection, sampling, targets, notes);
  }
  Result<OpenedEvents> sample(const std::string& text) {
    return open_plan(kernel, SONDE_TRY(plan(text)), targets, notes);
  }
  Result<OpenedEvents> count(const std::string& text) {
    selection.requests = {{text, filter}};
    Catalog catalog = SONDE_TRY(Catalog::open(kernel, selection));
    return open_plan(kernel, SONDE_TRY(plan_counting(catalog, selection, targets)), targets, notes);
  }
  const std::string& said() const { return err.text(); }

  testing::FakeKernel kernel;
  Output err;
  Notes notes{err};
  Selection selection;
  Sampling sampling;
  Targets targets{.threads = {100}};
  std::string filter;
};

template <typename T>
std::string error_text(const Result<T>& result) {
  return result ? "no error" : result.error().summary() + "\n" + result.error().remedy;
}

// Fails the test, and stops it by an exception, unless there is a value.
template <typename T>
T must_have(Result<T> result) {
  EXPECT_TRUE(result) << error_text(result);
  return std::move(result).value();
}

// A member of a group is marked with a plus.
inline std::vector<std::string> names_of(const OpenedEvents& opened) {
  std::vector<std::string> names;
  names.reserve(opened.events.size());
  for (const OpenedEvent& event : opened.events) names.push_back((event.is_member ? "+" : "") + event.name);
  return names;
}

}  // namespace sonde::events
