#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"
#include "events/draft.h"
#include "events/generic_events.h"
#include "events/sample_settings.h"
#include "kernel/machine.h"

namespace sonde::events {
namespace {

// The errors of these hold only a cause and a remedy. The caller adds the term and its place.
Result<uint64_t> term_number(const Term& term, uint64_t largest = UINT64_MAX) {
  const auto number = term.value ? parse_unsigned(*term.value) : 1;
  if (!number) return cli::bad_value(fmt::format("'{}' is not a whole number", *term.value));
  if (*number > largest) return cli::bad_value(fmt::format("its largest value is {0} ({0:#x})", largest));
  return *number;
}

Result<std::string> term_text(const Term& term) {
  if (!term.value) return cli::bad_value("it needs a value");
  return *term.value;
}

template <typename Field>
Result<> set_number(Field& field, const Term& term, uint64_t largest = UINT64_MAX) {
  field = SONDE_TRY(term_number(term, largest));
  return {};
}

Result<> set_switch(std::optional<bool>& field, const Term& term) {
  field = (SONDE_TRY(term_number(term, 1)) != 0) != term.name.starts_with("no-");
  return {};
}

Result<> set_name(Draft& draft, const Term& term) {
  draft.name = draft.written_name = SONDE_TRY(term_text(term));
  draft.has_own_name = true;
  return {};
}

Result<> set_call_graph(Draft& draft, const Term& term) {
  draft.overrides.call_graph = SONDE_TRY(parse_call_graph(SONDE_TRY(term_text(term)))).mode;
  return {};
}

Result<> set_stack_size(Draft& draft, const Term& term) {
  draft.overrides.stack_bytes = SONDE_TRY(parse_call_graph("dwarf," + SONDE_TRY(term_text(term)))).stack_bytes;
  return {};
}

Result<> set_branch_type(Draft& draft, const Term& term) {
  const std::string kinds = SONDE_TRY(term_text(term));
  draft.overrides.branch_kinds = kinds == "no" ? 0 : SONDE_TRY(parse_branch_kinds(kinds));
  return {};
}

Result<> add_cpus(Catalog& catalog, Draft& draft, const Term& term) {
  const std::string text = SONDE_TRY(term_text(term));
  auto cpus = parse_cpu_list(text);
  if (const Pmu* pmu = cpus ? nullptr : catalog.pmus().find(text)) {
    cpus = pmu->cpus().value_or(kernel::online_cpus(catalog.kernel()));
  }
  if (!cpus) return cli::bad_value("it takes a CPU, a range such as 2-5, or a PMU such as cpu_core");
  if (!draft.has_own_cpus) draft.cpus.emplace();
  draft.has_own_cpus = true;
  std::vector<int> all;
  std::ranges::set_union(*draft.cpus, *cpus, std::back_inserter(all));
  draft.cpus = std::move(all);
  return {};
}

struct CommonTerm {
  std::string_view name;
  Result<> (*apply)(Draft& draft, const Term& term);  // Null for a term of perf's that we lack.
};

constexpr CommonTerm common_terms[] = {
    {"config", [](Draft& d, const Term& t) { return set_number(d.attr.config, t); }},
    {"config1", [](Draft& d, const Term& t) { return set_number(d.attr.config1, t); }},
    {"config2", [](Draft& d, const Term& t) { return set_number(d.attr.config2, t); }},
    {"config3", [](Draft& d, const Term& t) { return set_number(d.attr.config3, t); }},
    {"config4", [](Draft& d, const Term& t) { return set_number(d.attr.config4, t); }},
    {"name", set_name},
    {"period", [](Draft& d, const Term& t) { return set_number(d.overrides.period, t, INT64_MAX); }},
    {"freq", [](Draft& d, const Term& t) { return set_number(d.overrides.frequency, t, INT32_MAX); }},
    {"time", [](Draft& d, const Term& t) { return set_switch(d.overrides.time, t); }},
    {"inherit", [](Draft& d, const Term& t) { return set_switch(d.overrides.inherit, t); }},
    {"no-inherit", [](Draft& d, const Term& t) { return set_switch(d.overrides.inherit, t); }},
    {"overwrite", [](Draft& d, const Term& t) { return set_switch(d.overrides.overwrite, t); }},
    {"no-overwrite", [](Draft& d, const Term& t) { return set_switch(d.overrides.overwrite, t); }},
    {"call-graph", set_call_graph},
    {"stack-size", set_stack_size},
    {"max-stack", [](Draft& d, const Term& t) { return set_number(d.overrides.max_frames, t, UINT16_MAX); }},
    {"branch_type", set_branch_type},
    {"percore", [](Draft& d, const Term& t) { return set_number(d.per_core, t, 1); }},
    {"metric-id", [](Draft&, const Term& t) { return term_text(t).map([](const std::string&) {}); }},
    {"nr", nullptr},
    {"aux-output", nullptr},
    {"aux-action", nullptr},
    {"aux-sample-size", nullptr},
    {"ratio-to-prev", nullptr},
};

const CommonTerm* find_common_term(std::string_view name) {
  const auto* found = std::ranges::find(common_terms, name, &CommonTerm::name);
  return found == std::end(common_terms) ? nullptr : found;
}

Failure unknown_term(Catalog& catalog, const Term& term, const Draft& draft) {
  std::vector<std::string> known = {"cpu"};
  for (const CommonTerm& common : common_terms) known.emplace_back(common.name);
  if (!draft.source) {
    return cli::bad_value("this kind of event has no such term",
                          did_you_mean(term.name, known, "it takes terms such as period, freq, name and call-graph"));
  }
  const std::vector<std::string>& formats = draft.source->format_names();
  known.insert(known.end(), formats.begin(), formats.end());
  for (std::string& name : catalog.alias_names(*draft.source)) known.push_back(std::move(name));
  const std::string otherwise =
      formats.empty() ? "'sonde list' shows its events" : fmt::format("its own terms are {}", fmt::join(formats, ", "));
  return cli::bad_value(fmt::format("the PMU {} has no such term or event", draft.source->name()),
                        did_you_mean(term.name, known, otherwise));
}

Result<> choose_sink(std::string_view name, Draft& draft) {
  const std::optional<uint64_t> id = draft.source->sink_id(name);
  if (!id) return cli::bad_value("the PMU has no such sink", "its folder in sysfs lists them under sinks/");
  draft.attr.config2 |= *id;
  return {};
}

Result<> apply_setting(Catalog& catalog, const Term& term, Draft& draft) {
  if (const auto field = draft.source ? draft.source->format(term.name) : std::nullopt) {
    field->set(draft.attr, SONDE_TRY(term_number(term, field->largest_value())));
    return {};
  }
  if (term.name.starts_with('@') && draft.source) return choose_sink(term.name.substr(1), draft);
  if (term.name == "cpu") return add_cpus(catalog, draft, term);
  const CommonTerm* common = find_common_term(term.name);
  if (!common) return unknown_term(catalog, term, draft);
  if (!common->apply) return cli::bad_value("this term of perf's is not supported");
  return common->apply(draft, term);
}

// The event that a term names, as `cycles` does in cpu/cycles/ and in cpu/event=cycles/.
std::string_view named_event(const Term& term, const Pmu& pmu) {
  if (term.name == "event" && term.value && !parse_unsigned(*term.value)) return *term.value;
  if (term.value || std::ranges::count(pmu.format_names(), term.name) || find_common_term(term.name)) return {};
  return term.name;
}

bool apply_generic(Catalog& catalog, const GenericEvent& event, Draft& draft) {
  const Pmu& pmu = *draft.source;
  if (is_core_type(event.type) ? !pmu.is_core() : event.type != pmu.type()) return false;
  draft.attr.type = event.type;
  draft.attr.config = event.config;
  if (pmu.is_core() && catalog.is_hybrid()) draft.attr.config |= uint64_t{pmu.type()} << extended_type_shift;
  return true;
}

// False if the PMU has no event of that name.
Result<bool> apply_named_event(Catalog& catalog, std::string_view name, Draft& draft) {
  if (const auto alias = catalog.find_alias(*draft.source, name)) {
    SONDE_TRY(apply_alias(catalog, *alias, draft));
    return true;
  }
  if (const auto generic = find_generic_event(name)) return apply_generic(catalog, *generic, draft);
  const auto raw = name.starts_with('r') ? parse_hex(name.substr(1)) : std::nullopt;
  if (raw) draft.attr.config = *raw;
  return raw.has_value();
}

}  // namespace

Result<> apply_alias(Catalog& catalog, const Alias& alias, Draft& draft) {
  const auto bad_alias = [&](std::string_view why) {
    return fail(fmt::format("cannot use the event {} of the PMU {}", alias.name, draft.pmu),
                fmt::format("it is defined as '{}', but {}", alias.terms, why));
  };
  const auto terms = parse_terms(alias.terms);
  if (!terms) return bad_alias(terms.error().why);
  for (const Term& term : *terms) {
    if (term.value == "?") continue;  // Left for the user to give.
    const Result<> applied = apply_setting(catalog, term, draft);
    if (!applied) return bad_alias(fmt::format("for '{}' {}", term.name, applied.error().why));
  }
  draft.unit = alias.unit;
  draft.scale = alias.scale;
  draft.per_package = alias.per_package;
  draft.is_snapshot = alias.is_snapshot;
  return {};
}

Result<> apply_terms(Catalog& catalog, std::string_view text, std::span<const Term> terms, Draft& draft) {
  const auto bad_term = [&](const Term& term, const Error& error) {
    return fail_at(text, term.column, fmt::format("cannot use '{}'", term.name), error.why, error.remedy);
  };
  const Term* event_term = nullptr;
  for (const Term& term : terms) {
    const std::string_view name = draft.source ? named_event(term, *draft.source) : "";
    if (name.empty() || !SONDE_TRY(apply_named_event(catalog, name, draft))) continue;
    if (event_term) {
      return bad_term(term, {.why = "one pair of slashes holds one event", .remedy = "give each event its own pair"});
    }
    event_term = &term;
  }
  for (const Term& term : terms) {
    if (&term == event_term) continue;
    if (const Result<> applied = apply_setting(catalog, term, draft); !applied) return bad_term(term, applied.error());
  }
  return {};
}

Result<> apply_modifiers(std::string_view letters, Draft& draft) {
  const auto has = [&](char letter) { return letters.find(letter) != std::string_view::npos; };
  const auto bad_modifier = [&](std::string why) {
    return fail_usage(fmt::format("cannot use the modifiers of {}", draft.name), std::move(why));
  };
  // 'b' has perf share its counters through BPF, which changes no count.
  if (has('R')) return bad_modifier("perf's 'R', which measures retirement latency, is not supported");
  const auto precision = std::ranges::count(letters, 'p');
  if (precision > 3) return bad_modifier("the highest precision is 'ppp'");

  perfdata::Attr& attr = draft.attr;
  // The letters add to those of a name of libpfm4's, as in EVENT:u=1:k.
  if (has('u') || has('k') || has('h')) {
    if (!std::exchange(draft.demands.privilege_levels, true))
      attr.exclude_user = attr.exclude_kernel = attr.exclude_hv = 1;
    attr.exclude_user &= !has('u');
    attr.exclude_kernel &= !has('k');
    attr.exclude_hv &= !has('h');
  }
  if (has('G') || has('H')) {
    if (!std::exchange(draft.demands.guest_or_host, true)) attr.exclude_guest = attr.exclude_host = 1;
    attr.exclude_guest &= !has('G');
    attr.exclude_host &= !has('H');
  }
  attr.exclude_idle = has('I');
  attr.precise_ip = precision;
  attr.pinned = has('D');
  attr.exclusive = has('e');
  draft.wants_max_precision = has('P');
  draft.reads_group = has('S');
  draft.weak_group = has('W');
  draft.keeps_group = has('X');
  return {};
}

}  // namespace sonde::events
