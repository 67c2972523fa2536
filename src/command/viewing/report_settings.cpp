// Fills in what the command line of `report` left to the recording, and refuses what the recording cannot give.
#include <fmt/format.h>

#include "base/regex.h"
#include "base/text.h"
#include "command/viewing/report_options.h"
#include "command/viewing/view_options.h"
#include "profile/tables/snapshot.h"

namespace sonde::command {
namespace {

using perfdata::Attr;
using profile::Query;
namespace sample_field = perfdata::sample_field;

template <typename Test>
bool any_event(const perfdata::Metadata& metadata, Test test) {
  return std::ranges::any_of(metadata.events.all(), test, &perfdata::Event::attr);
}

bool has_lbr_stacks(const Attr& attr) {
  return attr.samples(sample_field::branch_stack) && (attr.branch_sample_type & perfdata::branch_kind::call_stack);
}

bool has_stacks(const Attr& attr) {
  return attr.samples(sample_field::callchain) ||
         (attr.samples(sample_field::stack_user) && attr.samples(sample_field::regs_user));
}

Result<Query::Unit> choose_unit(const ReportOptions& options, const perfdata::Metadata& metadata) {
  const bool has_branches =
      any_event(metadata, [](const Attr& attr) { return attr.samples(sample_field::branch_stack); });
  if (!has_branches && (options.branches == true || options.query.branch_history || options.total_cycles)) {
    return fail("cannot show branches", "the recording has none", "record with -b");
  }
  if (options.total_cycles) return Query::Unit::block;
  if (options.memory) {
    if (options.branches == true) return fail_usage("--mem-mode and --branch-stack cannot be used together");
    if (!any_event(metadata, [](const Attr& attr) { return attr.samples(sample_field::data_src); })) {
      return fail("cannot show memory accesses", "the recording has none",
                  "record with 'sonde mem record', or with -d -W");
    }
    return Query::Unit::weight;
  }
  const bool is_about_branches = has_branches && metadata.features.has(perfdata::Feature::branch_stack) &&
                                 !any_event(metadata, has_lbr_stacks) && !options.query.branch_history;
  return options.branches.value_or(is_about_branches) ? Query::Unit::branch : Query::Unit::sample;
}

std::string default_sort(const Query& query, const perfdata::Metadata& metadata, const std::string& usual,
                         bool raw_fields) {
  if (query.branch_history) return "srcline,symbol,dso";
  if (query.unit == Query::Unit::block) return "block,dso";
  if (query.unit == Query::Unit::branch) return "comm,dso_from,symbol_from,symbol_to,cycles";
  if (query.unit == Query::Unit::weight) {
    return "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat,local_p_stage_cyc";
  }
  const bool has_other = any_event(metadata, [](const Attr& attr) {
    return attr.type != perfdata::event_type::tracepoint || !attr.samples(sample_field::raw);
  });
  return has_other ? usual : raw_fields ? "trace_fields" : "trace";
}

bool shows_parallelism(const perfdata::Metadata& metadata) {
  return any_event(metadata, [](const Attr& attr) { return attr.context_switch; });
}

Result<> check_keys(const Query& query, const perfdata::Metadata& metadata) {
  const profile::Layout& layout = query.layout;
  for (const profile::SortKey& key : layout.keys) {
    const std::string what = fmt::format("cannot sort by {}", key.name);
    if (key.needs_branch && !query.counts_branches()) {
      return fail_usage(what, "it is a key for branches", "add -b, on a recording made with -b");
    }
    if (key.needs_stack && !any_event(metadata, has_stacks))
      return fail(what, "the recording has no stacks", "record with -g");
  }
  if (!query.symbol_part.empty() && !layout.find_key("symbol")) {
    return fail_usage("cannot use --symbol-filter", "the rows are not sorted by symbol", "add sym to --sort");
  }
  if ((layout.has_latency() || layout.find_key("parallelism")) && !shows_parallelism(metadata)) {
    return fail("cannot show latency or parallelism", "the recording has no context switches", "record with --latency");
  }
  return {};
}

Result<Query::NameTest> absorbing_functions(const std::string& pattern, const perfdata::Metadata& metadata) {
  const std::string what = fmt::format("cannot use '{}' for --ignore-callees", printable(pattern));
  const std::optional<Regex> regex = Regex::compile(pattern);
  if (!regex) return fail_usage(what, "it is not an extended regular expression");
  if (!any_event(metadata, has_stacks)) return fail(what, "the recording has no stacks", "record with -g");
  return [regex = *regex](const std::string& name) { return regex.is_found_in(name); };
}

// For --socket-filter and --parallelism.
Result<> set_sample_test(ReportOptions& options, const resolve::Recording& recording) {
  const perfdata::Metadata& metadata = recording.metadata();
  const std::optional<uint16_t> socket = options.style.socket;
  if (!socket && options.parallelism.empty()) return {};
  if (socket && !any_event(metadata, [](const Attr& attr) { return attr.samples(sample_field::cpu); }))
    return fail("cannot select by socket", "the samples do not say which CPU they are from",
                "record with --sample-cpu");
  if (!options.parallelism.empty() && !shows_parallelism(metadata))
    return fail("cannot select by parallelism", "the recording has no context switches", "record with --latency");
  options.query.sample_test = [socket, levels = options.parallelism, places = metadata.features.cpu_topology().places,
                               &machine = recording.machine()](const resolve::SampleView& seen) {
    if (socket && (seen.sample.cpu >= places.size() || places[seen.sample.cpu].socket != *socket)) return false;
    return levels.empty() ||
           std::ranges::binary_search(levels, static_cast<int>(machine.parallelism_at(seen.worker.resolver.moment())));
  };
  return {};
}

}  // namespace

Result<> settle_wall_time(Query& query, const perfdata::Metadata& metadata) {
  if (!query.adds_up_wall_time && !query.idle_share) return {};
  const std::string what = query.adds_up_wall_time ? "cannot show wall time" : "cannot tell which threads were idle";
  query.wall_time = profile::WallTime::of(metadata.events);
  if (!query.wall_time) return fail(what, "the recording has no waits", "record with --off-cpu");
  if (!query.wall_time->has_running())
    return fail(what, "no event of the recording measures running time", "record with cpu-clock among the events");
  if (!query.adds_up_wall_time) return {};
  if (query.unit != Query::Unit::sample) return fail_usage("--wall cannot be used with branches or --mem-mode");
  query.grouping = Query::Grouping::none;
  return {};
}

bool ReportOptions::may_name_functions() const {
  const std::string keys = layout.sort + "," + layout.fields;
  const bool has_default_keys = keys == "," || keys.find('+') != std::string::npos;
  const bool names = has_default_keys || keys.find("sym") != std::string::npos || keys.find("src") != std::string::npos;
  return names && !(header_only || stats || tasks || mappings || dump);
}

// The switches of a whole machine count idle CPUs as running, so they say nothing about a program's latency.
void ReportOptions::review(const perfdata::RecordCounts& counts) {
  const bool is_asked_for = latency || (layout.sort + layout.fields).find("latency") != std::string::npos;
  if (is_asked_for || !counts.by_type.contains(perfdata::RecordType::switch_cpu_wide)) return;
  for (const profile::Column column : {profile::Metric::latency, profile::Metric::children_latency}) {
    std::erase(query.layout.shown, column);
    std::erase(query.layout.order, column);
  }
}

Result<> ReportOptions::settle(resolve::Recording& recording, Context& context) {
  const perfdata::Metadata& metadata = recording.metadata();
  query.unit = SONDE_TRY(choose_unit(*this, metadata));
  query.filter = SONDE_TRY(resolve::SampleFilter::make(filter, metadata));
  SONDE_TRY(set_sample_test(*this, recording));
  if (ignored_callees) query.absorbs_callees = SONDE_TRY(absorbing_functions(*ignored_callees, metadata));
  if (group) query.grouping = *group ? Query::Grouping::all : Query::Grouping::none;
  SONDE_TRY(settle_wall_time(query, metadata));

  const bool stacks = (any_event(metadata, has_stacks) || query.branch_history) && !query.counts_branches();
  if (graphs == true && !stacks && !query.counts_branches()) {
    return fail("cannot draw call graphs", "the recording has no stacks", "record with -g");
  }
  query.graphs = stacks && graphs.value_or(true);
  layout.children = stacks && children.value_or(true) && query.unit == Query::Unit::sample && !query.branch_history &&
                    !style.hierarchy;
  query.from_root = from_root.value_or(layout.children);
  query.min_graph_share =
      keeps_all_graphs || style.graph.shape == text::GraphStyle::Shape::fractal ? 0 : style.graph.min_percent / 100;
  query.inlines &= !query.branch_history;
  if (query.max_stack == 0) query.max_stack = SIZE_MAX;

  using Latency = profile::LayoutRequest::Latency;
  layout.latency = latency ? Latency::first : shows_parallelism(metadata) ? Latency::shown : Latency::unknown;
  layout.default_sort = default_sort(query, metadata, usual_sort, layout.key_options.raw_fields);
  if (total_cycles && layout.fields.empty()) {
    layout.fields = "block_share,block_cycles,block_mean_share,block_mean," +
                    (layout.sort.empty() ? layout.default_sort : "block," + std::exchange(layout.sort, {}));
  }
  layout.parent = parent || layout.key_options.require_parent;
  layout.key_options.parent_pattern = parent.value_or(layout.key_options.parent_pattern);
  layout.key_options.parent_from_root = query.from_root;
  layout.key_options.verbose = context.notes.verbosity() > 0;
  query.layout = SONDE_TRY(profile::make_layout(layout, recording, context.notes));
  SONDE_TRY(check_keys(query, metadata));
  const auto usual_key = query.branch_history ? profile::GraphKey::address : profile::GraphKey::function;
  query.graph_label = profile::graph_label_aspect(graph_key.value_or(usual_key), layout.key_options);

  if (style.columns.separator == ".")
    return fail_usage("cannot use '.' for -t", "it stands in for the separator inside names");
  style.graph.colours = uses_colours(colours, context.out);
  style.columns.colours = style.graph.colours && style.columns.separator.empty();
  style.graph.skips_first = layout.fields.empty() && layout.sort.starts_with("sym");
  if (filter.times.find('%') != std::string::npos) style.time_slices = filter.times;
  style.quiet = context.notes.verbosity() < 0;
  style.sort_order = layout.sort.empty() ? layout.default_sort : layout.sort;
  return {};
}

Result<Query> ReportOptions::query_sorted_by(const std::string& sort, resolve::Recording& recording,
                                             Context& context) const {
  ReportOptions changed = *this;
  if (sort != layout.sort) {
    changed.layout.sort = sort;
    changed.query.layout = SONDE_TRY(profile::make_layout(changed.layout, recording, context.notes));
    SONDE_TRY(check_keys(changed.query, recording.metadata()));
  }
  changed.review(recording.counts());
  return std::move(changed.query);
}

Result<Query> ReportOptions::counting_query(resolve::Recording& recording, Context& context) const {
  const auto has_field = [&](uint64_t field) {
    return any_event(recording.metadata(), [field](const Attr& attr) { return attr.samples(field); });
  };
  std::vector<std::string> keys = {"comm", "pid", "tgid"};
  if (has_field(sample_field::cpu)) keys.emplace_back("cpu");
  if (has_field(sample_field::cgroup)) keys.emplace_back("cgroup");
  Query counting = query;
  counting.layout = SONDE_TRY(profile::make_layout(layout, recording, context.notes));  // Keys that remember nothing.
  return profile::counting_by(std::move(counting), keys, layout.key_options, recording, context.notes);
}

}  // namespace sonde::command
