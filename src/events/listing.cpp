#include "events/listing.h"

#include <algorithm>
#include <cerrno>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "events/draft.h"
#include "events/generic_events.h"
#include "events/metrics/builtin_metrics.h"
#include "events/metrics/metrics.h"
#include "events/opening/open_event.h"
#include "events/pfm.h"

namespace sonde::events {
namespace {

using Entries = std::vector<ListEntry>;

bool machine_has(Catalog& catalog, const Draft& draft) {
  if (draft.tool != Tool::none) return true;
  if (!catalog.kernel().is_replay()) {
    perfdata::Attr attr = draft.attr;
    attr.disabled = attr.exclude_kernel = attr.exclude_hv = 1;
    attr.size = perfdata::smallest_attr_size(attr);
    const auto opened = open_event(catalog.kernel(), catalog.pmus(), attr, {.tid = kernel::this_thread});
    if (opened || (opened.error() != EACCES && opened.error() != EPERM)) return opened.has_value();
  }
  return !draft.is_core || draft.source;  // We may not ask, so the PMU's presence has to do.
}

// What a generic name stands for, without the core types that lack it.
std::vector<Draft> usable_drafts(Catalog& catalog, const std::string& name) {
  auto drafts = resolve_event(catalog, name, {.text = name, .name = name}).value_or(std::vector<Draft>{});
  std::erase_if(drafts, [&](const Draft& draft) { return !machine_has(catalog, draft); });
  return drafts;
}

void add_generic(Catalog& catalog, ListKind kind, const GenericEvent& event, Entries& entries) {
  const std::vector<Draft> drafts = usable_drafts(catalog, std::string(event.name));
  const bool on_all_cores = drafts.size() >= catalog.chosen_cores().size() || !is_core_type(event.type);
  for (const Draft& draft : drafts) {
    entries.push_back({.kind = kind,
                       .name = on_all_cores ? std::string(event.name) : draft.name,
                       .other_name = std::string(on_all_cores ? event.other_name : ""),
                       .pmu = on_all_cores && drafts.size() > 1 ? "" : draft.pmu,
                       .description = std::string(event.description)});
    if (kind == ListKind::software) entries.back().encoding = fmt::format("software/config={:#x}/", event.config);
    if (on_all_cores) break;
  }
}

Entries generic_entries(Catalog& catalog, ListKind kind, uint32_t type) {
  Entries entries;
  for (const GenericEvent& event : generic_events()) {
    if (event.type == type) add_generic(catalog, kind, event, entries);
  }
  return entries;
}

Entries cache_entries(Catalog& catalog) {
  Entries entries;
  for (const std::string& name : cache_event_names()) {
    add_generic(catalog, ListKind::cache, {.name = name, .type = perfdata::event_type::hw_cache}, entries);
  }
  return entries;
}

std::string scale_unit_text(double scale, const std::string& unit) {
  return unit.empty() && scale == 1 ? "" : fmt::format("{}{}", scale, unit);
}

ListEntry alias_entry(ListKind kind, std::string name, const std::string& pmu, const Alias& alias) {
  return {.kind = kind,
          .name = std::move(name),
          .pmu = pmu,
          .description = alias.description,
          .encoding = fmt::format("{}/{}/", pmu, alias.terms),
          .topic = alias.topic,
          .scale_unit = scale_unit_text(alias.scale, alias.unit)};
}

Entries pmu_entries(Catalog& catalog) {
  Entries entries;
  for (const Pmu* pmu : catalog.pmus().all()) {
    if (!catalog.is_chosen(*pmu)) continue;
    for (const std::string& name : pmu->alias_names()) {
      entries.push_back(
          alias_entry(ListKind::pmu, fmt::format("{}/{}/", pmu->name(), name), pmu->name(), *pmu->alias(name)));
    }
    // Such a PMU is one event, which its terms only tune.
    if (pmu->name().starts_with("ibs_")) entries.push_back({ListKind::pmu, pmu->name() + "//", "", pmu->name()});
  }
  return entries;
}

Entries vendor_entries(Catalog& catalog) {
  Entries entries;
  std::set<std::string> names;
  const std::vector<const Pmu*> pmus = catalog.pmus().all();
  for (const VendorEvent& event : catalog.vendor().events) {
    const auto pmu = std::ranges::find_if(
        pmus, [&](auto* each) { return catalog.is_chosen(*each) && Catalog::is_for(event, *each); });
    if (pmu == pmus.end()) continue;
    entries.push_back(alias_entry(ListKind::vendor, event.alias.name, (*pmu)->name(), event.alias));
    names.insert(event.alias.name);
  }
  if (catalog.pmus().cores().empty() || catalog.kernel().is_replay()) return entries;
  for (const PfmEvent& event : list_pfm_events()) {
    if (names.insert(event.name).second)
      entries.push_back({ListKind::vendor, event.name, "", event.pmu, event.description});
  }
  return entries;
}

Result<Entries> tracepoint_entries(Catalog& catalog) {
  Entries entries;
  for (const std::string& name : SONDE_TRY(catalog.tracepoint_names("*", "*"))) {
    // Most of ftrace's own records are no events, and have no id.
    if (name.starts_with("ftrace:") &&
        catalog.find_tracepoints("ftrace", name.substr(7)).value_or(std::vector<Tracepoint>{}).empty())
      continue;
    entries.push_back({.kind = ListKind::tracepoint, .name = name, .pmu = "tracepoint"});
  }
  return entries;
}

Entries metric_entries(Catalog& catalog) {
  std::set<std::string> lacking;
  for (const Metric& metric : common_metrics()) {
    const Formula formula = common_formula(metric);
    const auto is_missing = [&](const std::string& event) { return usable_drafts(catalog, event).empty(); };
    if (std::ranges::any_of(formula.events(), is_missing)) lacking.insert(metric.formula);
  }
  Entries entries;
  for (const Metric& metric : available_metrics(catalog)) {
    if (lacking.contains(metric.formula)) continue;
    entries.push_back({.kind = ListKind::metric,
                       .name = metric.name,
                       .pmu = metric.pmu,
                       .description = metric.description,
                       .encoding = metric.formula,
                       .scale_unit = scale_unit_text(metric.scale, metric.unit),
                       .groups = metric.groups});
  }
  return entries;
}

}  // namespace

Result<Entries> list_entries(Catalog& catalog, ListKind kind) {
  switch (kind) {
    case ListKind::hardware:
      return generic_entries(catalog, kind, perfdata::event_type::hardware);
    case ListKind::cache:
      return cache_entries(catalog);
    case ListKind::software:
      return generic_entries(catalog, kind, perfdata::event_type::software);
    case ListKind::tool:
      return generic_entries(catalog, kind, tool_type);
    case ListKind::pmu:
      return pmu_entries(catalog);
    case ListKind::vendor:
      return vendor_entries(catalog);
    case ListKind::tracepoint:
      return tracepoint_entries(catalog);
    case ListKind::metric:
      return metric_entries(catalog);
    case ListKind::marker:  // They come from programs, not from the machine.
      break;
  }
  return {};
}

void describe_tracepoint(Catalog& catalog, ListEntry& entry) {
  const auto id = parse_unsigned(trim(catalog.read_tracepoint_file(entry.name, "id").value_or("")));
  if (id) entry.encoding = fmt::format("tracepoint/config={:#x}/", *id);
  entry.description = catalog.read_tracepoint_file(entry.name, "format").value_or("");
  std::ranges::replace(entry.description, '\t', ' ');
}

}  // namespace sonde::events
