#include "command/record_adjustments.h"

#include <fmt/format.h>

#include "capture/added_event.h"
#include "store/kept_kernel.h"

namespace sonde::command {

cli::OptionTable RecordAdjustments::table() {
  const auto add_switch_events = [this](std::string_view text) -> Result<> {
    switch_selection_.requests.push_back({std::string(text)});
    return {};
  };
  return {
      {0, "user-callchains", &only_user_frames_, "Leave the kernel's frames out of stacks"},
      {0, "kernel-callchains", &only_kernel_frames_, "Leave user frames out of stacks"},
      {'n', "no-samples", &no_samples_, "Take no samples, but record threads, mappings and the counts of -s"},
      {0, "running-time", &running_time_, "Store with the counts of :S how long they were enabled and running"},
      {0, "data-mmap", &data_mappings_, "Record the mappings of data too, as -d does"},
      {0, "switch-output-event=EVENTS", cli::with_value(add_switch_events),
       "Start a new file when one of these tracepoints or software events occurs"},
      {0, "kcore", &keeps_kernel_code_, "Keep the kernel's code and symbols in the build-id cache, for annotate"},
      {0, "vmlinux=FILE", &vmlinux_, "Keep this image of the running kernel there, so that readers need no -k"},
  };
}

Result<> RecordAdjustments::apply(capture::RecordOptions& options, Context& context) {
  if (only_kernel_frames_ && only_user_frames_)
    return fail_usage("cannot use both --kernel-callchains and --user-callchains", "together they leave no frames");
  // The kernel walks its own stack, so there is nothing to copy.
  events::CallGraph& graph = options.session.sampling.call_graph;
  const bool copies = options.stacks.has_mode ? graph.mode == events::CallGraph::Mode::dwarf : options.stacks.is_wanted;
  if (only_kernel_frames_ && copies) {
    graph = {events::CallGraph::Mode::fp};
    options.stacks.has_mode = true;
  }
  options.keeps_few_samples |= no_samples_;
  SONDE_TRY(plan_switch_events(options, context));
  options.session.adjust_plan = [this, &kernel = context.kernel,
                                 earlier = options.session.adjust_plan](events::Plan& plan) {
    if (earlier) earlier(plan);
    for (events::PlannedEvent& event : plan) adjust(event.attr);
    for (const events::PlannedEvent& event : switch_events_) {
      perfdata::Attr& attr = capture::add_event(kernel, {event.name, event.attr.type, event.attr.config, false}, plan);
      attr.sample_type |= event.attr.sample_type & perfdata::sample_field::raw;
    }
  };
  return keep_kernel(options, context);
}

void RecordAdjustments::adjust(perfdata::Attr& attr) const {
  if (data_mappings_) attr.mmap_data = attr.mmap && *data_mappings_;
  if (attr.is_dummy()) return;
  if (no_samples_) attr.sample_period = attr.precise_ip = attr.freq = 0;
  if (running_time_) attr.read_format |= perfdata::read_field::time_enabled | perfdata::read_field::time_running;
  if (!attr.samples(perfdata::sample_field::callchain)) return;
  if (only_user_frames_) attr.exclude_callchain_kernel = 1;
  if (only_kernel_frames_) attr.exclude_callchain_user = 1;
}

Result<> RecordAdjustments::plan_switch_events(capture::RecordOptions& options, Context& context) {
  if (switch_selection_.requests.empty()) return {};
  switch_events_ = SONDE_TRY(events::plan_sampling(context.kernel, switch_selection_, {}, {}, context.notes));
  std::erase_if(switch_events_, std::mem_fn(&events::PlannedEvent::is_tracking));
  for (const events::PlannedEvent& event : switch_events_) {
    if (event.attr.type != perfdata::event_type::tracepoint && event.attr.type != perfdata::event_type::software)
      return fail_usage(fmt::format("cannot switch files on {}", event.name),
                        "it is neither a tracepoint nor a software event");
    options.files.switching.events.push_back(event.name);
  }
  options.files.switching.is_on = true;
  return {};
}

Result<> RecordAdjustments::keep_kernel(const capture::RecordOptions& options, Context& context) const {
  if (options.dry_run || (!keeps_kernel_code_ && vmlinux_.empty())) return {};
  if (options.files.no_build_ids || options.files.no_build_id_cache)
    return fail_usage("--kcore and --vmlinux go with neither -B nor -N", "they fill the build-id cache");
  const store::BuildIdCache cache(context.buildid_dir);
  if (!vmlinux_.empty()) SONDE_TRY(store::keep_vmlinux(context.kernel, vmlinux_, cache));
  return keeps_kernel_code_ ? store::keep_kernel_code(context.kernel, "/proc/kcore", cache) : Result<>();
}

}  // namespace sonde::command
