#include "events/settings.h"

#include <unistd.h>

#include <ctime>

#include <fmt/format.h>

#include "base/text.h"
#include "events/sample_settings.h"
#include "events/syntax.h"
#include "perfdata/attr.h"

namespace sonde::events {
namespace {

Result<> add_filter(Selection& selection, std::string_view filter) {
  if (selection.requests.empty()) return cli::bad_value("no event comes before it", "put it after -e TRACEPOINT");
  selection.requests.back().add_filter(filter);
  return {};
}

Result<> set_frequency(Sampling& sampling, std::string_view text) {
  const bool wants_most = equals_ignoring_case(trim(text), "max");
  sampling.frequency = wants_most ? Sampling::highest_frequency : parse_unsigned(trim(text)).value_or(0);
  if (sampling.frequency == 0) return cli::bad_value("it is neither a whole number above 0 nor 'max'");
  return {};
}

Result<> set_period(Sampling& sampling, std::string_view text) {
  sampling.period = parse_unsigned(trim(text)).value_or(0);
  if (sampling.period == 0 || sampling.period > INT64_MAX) return cli::bad_value("it is not a whole number above 0");
  return {};
}

Result<> set_clock(Sampling& sampling, std::string_view text) {
  constexpr std::pair<std::string_view, int32_t> clocks[] = {
      {"monotonic", CLOCK_MONOTONIC}, {"mono", CLOCK_MONOTONIC},    {"monotonic_raw", CLOCK_MONOTONIC_RAW},
      {"raw", CLOCK_MONOTONIC_RAW},   {"realtime", CLOCK_REALTIME}, {"real", CLOCK_REALTIME},
      {"boottime", CLOCK_BOOTTIME},   {"boot", CLOCK_BOOTTIME},     {"tai", CLOCK_TAI},
  };
  const std::string name = lower_case(trim(text));
  for (const auto& [known, id] : clocks) {
    if (name != known && name != fmt::format("clock_{}", known) && parse_signed(name) != id) continue;
    sampling.clock_id = id;
    return {};
  }
  return cli::bad_value("there is no such clock", "use monotonic, monotonic_raw, realtime, boottime or tai");
}

cli::Action sample_field_switch(Sampling& sampling, uint64_t fields) {
  return cli::without_value(
      [&sampling, fields] {
        sampling.fields |= fields;
        sampling.without_fields &= ~fields;
      },
      [&sampling, fields] {
        sampling.fields &= ~fields;
        sampling.without_fields |= fields;
      });
}

cli::Action register_list(std::optional<std::string>& names) {
  const auto set = [&names](std::string_view text) -> Result<> {
    names = text;
    return {};
  };
  return cli::with_value(set, cli::Action::Takes::attached_value, [&names] { names.reset(); });
}

}  // namespace

void EventRequest::add_filter(std::string_view more) {
  filter = filter.empty() ? std::string(more) : fmt::format("({}) && ({})", filter, more);
}

Result<size_t> count_written_events(const Selection& selection) {
  size_t count = 0;
  for (const EventRequest& request : selection.requests) {
    for (const WrittenItem& item : SONDE_TRY(parse_event_list(request.text))) count += item.events.size();
  }
  return count;
}

cli::OptionTable selection_options(Selection& selection) {
  const cli::Action add_events = cli::with_value([&selection](std::string_view text) -> Result<> {
    selection.requests.push_back({.text = std::string(text)});
    return {};
  });
  cli::Action exclude_self = cli::without_value([] {});
  exclude_self.apply = [&selection](std::string_view) {
    return add_filter(selection, fmt::format("common_pid != {}", ::getpid()));
  };
  return {
      {'e', "event=EVENTS", add_events, "Measure these events; 'sonde list' shows them"},
      {0, "pfm-events=EVENTS", add_events, ""},
      {0, "filter=FILTER", cli::with_value([&selection](std::string_view text) { return add_filter(selection, text); }),
       "Keep only what passes this filter, for the event before it"},
      {0, "exclude-perf", exclude_self, "Leave out what sonde itself causes, for the tracepoint before it"},
      {0, "all-user", &selection.all_user, "Measure only user code"},
      {0, "all-kernel", &selection.all_kernel, "Measure only the kernel"},
      {0, "events-dir=DIR", &selection.json_folder, "Take event and metric names from the JSON files in this folder"},
  };
}

cli::OptionTable sampling_options(Sampling& sampling) {
  namespace field = perfdata::sample_field;
  const auto setter = [&sampling](Result<> (*set)(Sampling&, std::string_view)) {
    return cli::with_value([&sampling, set](std::string_view text) { return set(sampling, text); });
  };
  const auto add_branch_kinds = [](Sampling& settings, std::string_view text) {
    return parse_branch_kinds(text).map([&](uint64_t kinds) { settings.branch_kinds |= kinds; });
  };
  const auto fields = [&sampling](uint64_t bits) { return sample_field_switch(sampling, bits); };
  return {
      {'F', "freq=HZ", setter(set_frequency), "Take this many samples a second; 'max' for the kernel's limit"},
      {'c', "count=PERIOD", setter(set_period), "Take a sample each time that the event has counted this much"},
      {0, "strict-freq", &sampling.strict_frequency, "Fail if the kernel does not allow the frequency"},
      {'k', "clockid=CLOCK", setter(set_clock), "Time samples by this clock, such as monotonic"},
      {'d', "data", fields(field::addr | field::data_src), "Record data addresses and where the data came from"},
      {0, "sample-mem-info", fields(field::data_src), "Record where data came from, without addresses"},
      {0, "phys-data", fields(field::phys_addr), "Record physical data addresses"},
      {0, "data-page-size", fields(field::data_page_size), "Record the page size of each data address"},
      {0, "code-page-size", fields(field::code_page_size), "Record the page size of each code address"},
      {'W', "weight", fields(field::weight), "Record each sample's cost, such as a load's latency"},
      {0, "transaction", fields(field::transaction), "Record the flags of memory transactions"},
      {'T', "timestamp", fields(field::time), "Record times (the default)"},
      {'P', "period", fields(field::period), "Record the period of each sample"},
      {'R', "raw-samples", fields(field::raw), "Record the raw data of every event"},
      {0, "sample-cpu", fields(field::cpu), "Record the CPU of each sample"},
      {0, "sample-identifier", fields(field::identifier), "Record the event's id at a fixed place in each sample"},
      {'s', "stat", &sampling.thread_counts, "Record each thread's total counts"},
      {'b', "branch-any",
       cli::without_value([&sampling] { sampling.branch_kinds |= perfdata::branch_kind::any; },
                          [&sampling] { sampling.branch_kinds = 0; }),
       "Record the last branches taken"},
      {'j', "branch-filter=KINDS", setter(add_branch_kinds), "Record the last branches of these kinds: any_call,u"},
      {'I', "intr-regs=NAMES", register_list(sampling.interrupt_registers), "Record registers at the interrupt"},
      {0, "user-regs=NAMES", register_list(sampling.user_registers), "Record the registers of user code"},
      {0, "switch-events", &sampling.context_switches, "Record context switches"},
      {0, "namespaces", &sampling.namespaces, "Record the namespaces of processes"},
      {0, "all-cgroups", &sampling.all_cgroups, "Record cgroups, and that of each sample"},
      {0, "buildid-mmap", &sampling.build_id_in_maps, "Have the kernel put build ids in map records (the default)"},
      {0, "no-bpf-event",
       cli::without_value([&sampling] { sampling.bpf_events = false; }, [&sampling] { sampling.bpf_events = true; }),
       "Do not record the loading of BPF programs"},
  };
}

}  // namespace sonde::events
