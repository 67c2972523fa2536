#include "profile/keys/layout.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"
#include "profile/keys/tally_keys.h"
#include "profile/keys/trace_keys.h"

namespace sonde::profile {
namespace {

constexpr std::pair<std::string_view, Metric> metric_names[] = {
    {"overhead", Metric::overhead},
    {"latency", Metric::latency},
    {"overhead_sys", Metric::kernel},
    {"overhead_us", Metric::user},
    {"overhead_children", Metric::children},
    {"latency_children", Metric::children_latency},
    {"sample", Metric::samples},
    {"period", Metric::period},
    {"bytes", Metric::bytes},
    {"allocations", Metric::allocations},
};

void append_new(std::vector<Column>& list, std::span<const Column> columns) {
  for (const Column& column : columns) {
    if (!std::ranges::count(list, column)) list.push_back(column);
  }
}

class LayoutMaker {
 public:
  LayoutMaker(const LayoutRequest& request, resolve::Recording& recording, Notes& notes)
      : request_(request), recording_(recording), notes_(notes) {}

  Result<Layout> make() {
    const bool only_fields = !request_.fields.empty() && !request_.fields.starts_with('+');
    std::string sort = request_.sort;
    if (sort.starts_with('+')) sort = request_.default_sort + "," + sort.substr(1);
    if (sort.empty() && !only_fields) sort = request_.default_sort;
    if (request_.parent) sort += ",parent";
    const std::vector<Column> sorted = SONDE_TRY(parse(sort, "--sort"));
    const std::vector<Column> fields =
        SONDE_TRY(parse(request_.fields.substr(request_.fields.starts_with('+')), "--fields"));

    if (!only_fields) {
      const std::vector<Column> shares = share_metrics();
      append_new(layout_.shown, shares);
      append_new(layout_.shown, requested_metrics());
      if (request_.children) append_new(layout_.order, std::span(shares).first(1));
      // Whoever puts a share among the sort keys has said where it goes.
      if (!std::ranges::count(sorted, Column(Metric::overhead))) append_new(layout_.order, shares);
    }
    append_new(layout_.shown, fields);
    append_new(layout_.shown, sorted);
    append_new(layout_.order, sorted);
    append_new(layout_.order, layout_.shown);
    // As in perf, callers have their rows and graphs even where no column shows what they add up to.
    if (request_.children) append_new(layout_.order, std::array{Column(Metric::children)});
    if (layout_.shown.empty()) return fail_usage("--fields names no column");
    layout_.leading_member = request_.leading_member;
    return std::move(layout_);
  }

 private:
  std::vector<Column> share_metrics() const {
    std::vector<Column> metrics;
    const auto add_pair = [&](Metric time, Metric latency) {
      if (request_.latency == LayoutRequest::Latency::first) metrics.emplace_back(latency);
      metrics.emplace_back(time);
      if (request_.latency == LayoutRequest::Latency::shown) metrics.emplace_back(latency);
    };
    if (request_.children) add_pair(Metric::children, Metric::children_latency);
    add_pair(Metric::overhead, Metric::latency);
    return metrics;
  }

  std::vector<Column> requested_metrics() const {
    std::vector<Column> metrics;
    if (request_.cpu_utilization) metrics = {Metric::kernel, Metric::user};
    if (request_.samples) metrics.emplace_back(Metric::samples);
    if (request_.period) metrics.emplace_back(Metric::period);
    if (perfdata::HeapEvents::of(recording_.metadata().events))
      metrics.insert(metrics.end(), {Metric::bytes, Metric::allocations});
    return metrics;
  }

  Result<std::vector<Column>> parse(std::string list, std::string_view option) {
    std::ranges::replace_if(list, [](char c) { return c == ' ' || c == '{' || c == '}'; }, ',');
    std::vector<Column> columns;
    for (const std::string_view word : split_list(list))
      append_new(columns, SONDE_TRY(columns_named(lower_case(word), option)));
    return columns;
  }

  Result<std::vector<Column>> columns_named(const std::string& name, std::string_view option) {
    std::vector<SortKey> keys = SONDE_TRY(
        make_sort_keys(option == "--fields" ? field_meant_by(name) : name, request_.key_options, recording_, notes_));
    if (!keys.empty()) return columns_of(std::move(keys));

    std::vector<std::string> names = sort_key_names();
    for (const auto& [metric_name, metric] : metric_names) {
      if (metric_name.starts_with(name) || (name == "samples" && metric == Metric::samples))
        return std::vector<Column>{metric};
      names.emplace_back(metric_name);
    }
    keys = make_field_keys(name, request_.key_options, recording_, notes_, names);
    if (!keys.empty()) return columns_of(std::move(keys));
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return fail_usage(fmt::format("unknown key '{}' for {}", name, option), {},
                      did_you_mean(name, names, fmt::format("the keys are {}", fmt::join(names, ", "))));
  }

  std::vector<Column> columns_of(std::vector<SortKey> keys) {
    std::vector<Column> columns;
    for (SortKey& key : keys) {
      const std::optional<size_t> known = layout_.find_key(key.name);
      columns.emplace_back(known.value_or(layout_.keys.size()));
      if (!known) layout_.keys.push_back(std::move(key));
    }
    return columns;
  }

  const LayoutRequest& request_;
  resolve::Recording& recording_;
  Notes& notes_;
  Layout layout_;
};

}  // namespace

std::optional<size_t> Layout::find_key(std::string_view name) const {
  const auto found = std::ranges::find(keys, name, &SortKey::name);
  return found == keys.end() ? std::nullopt : std::optional<size_t>(found - keys.begin());
}

Result<Layout> make_layout(const LayoutRequest& request, resolve::Recording& recording, Notes& notes) {
  return LayoutMaker(request, recording, notes).make();
}

}  // namespace sonde::profile
