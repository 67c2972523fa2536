#include "base/text.h"
#include "features/view/page_service.h"
#include "fuzz/targets.h"
#include "profile/stacks/stack_folding.h"

namespace sonde::fuzz {
namespace {

// One thread, which runs and waits in turn.
command::ReadStacks timed_stacks() {
  profile::StackProfile profile = profile::parse_folded("main;parse 3\nmain;scan_[i] 2\n", "stacks").value();
  profile.events.push_back(profile.events.front());
  profile.events.back().is_waiting = true;
  profile.samples.resize(profile.threads.size());
  const std::vector<profile::StackCount> counts = profile.counts;
  for (uint64_t time = 0; const profile::StackCount& count : counts) {
    profile.counts.emplace_back(count).event = 1;
    for (const uint32_t event : {0, 1}) {
      profile::TimedSample& sample = profile.samples[count.thread].emplace_back();
      sample.time = time += 100;
      sample.period = 70;
      sample.node = count.node;
      sample.event = event;
    }
  }
  profile.timeline.slices = 1;
  profile.timeline.first = 100;
  profile.timeline.last = 400;
  return {std::move(profile)};
}

}  // namespace

// A path, and then a line for each field, as NAME=VALUE.
void page(ByteSpan input) {
  static Output said;
  static Notes notes(said);
  static const command::StackSource source;
  features::PageService service(source, {}, notes);
  service.show(features::ViewedProfile::make(source, timed_stacks(), std::nullopt, notes).value());

  std::string_view rest = as_text(input);
  features::HttpRequest request{std::string(take_until(rest, '\n'))};
  while (!rest.empty()) {
    std::string_view line = take_until(rest, '\n');
    const std::string name(take_until(line, '='));
    request.fields[name] = line;
  }
  require(service.answer(request).status < 500);
}

}  // namespace sonde::fuzz
