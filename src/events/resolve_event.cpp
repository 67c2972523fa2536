// Finds what one written event means on this machine.
#include <algorithm>

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"
#include "events/draft.h"
#include "events/generic_events.h"
#include "events/pfm.h"
#include "events/trace_events.h"
#include "kernel/private_group.h"

namespace sonde::events {
namespace {

using Drafts = std::vector<Draft>;
namespace event_type = perfdata::event_type;

constexpr uint32_t breakpoint_read = 1, breakpoint_write = 2, breakpoint_execute = 4;

class EventResolver {
 public:
  EventResolver(Catalog& catalog, std::string_view text, const WrittenEvent& event)
      : catalog_(catalog), text_(text), event_(event) {}

  Result<Drafts> resolve() {
    const std::string& name = event_.name;
    if (name.starts_with("mem:") && name.size() > 4 && std::isdigit(name[4] & 0xff)) return breakpoint();
    if (event_.has_slashes) {
      if (const auto pmus = catalog_.pmus().matching(name); !pmus.empty()) return on_pmus(pmus);
      if (name == "tool" && event_.terms.size() == 1) return tool_event();
    }
    if (const auto generic = find_generic_event(name)) return with_terms(generic_event(*generic));
    if (name.find(':') != std::string::npos) return with_terms(SONDE_TRY(name_with_colon()));
    if (Drafts drafts = SONDE_TRY(aliases()); !drafts.empty()) return with_terms(std::move(drafts));
    if (const auto raw = name.starts_with('r') ? parse_hex(name.substr(1)) : std::nullopt) {
      return with_terms(on_cores({.type = event_type::raw, .config = *raw}));
    }
    if (Drafts drafts = vendor_event(); !drafts.empty()) return with_terms(std::move(drafts));
    // A tracepoint's name may consist of the letters of modifiers, as in probe:up.
    if (!event_.modifiers.empty() && !event_.has_slashes) {
      if (auto drafts = tracepoints(name, event_.modifiers); drafts && !drafts->empty()) return *drafts;
    }
    return unknown_name();
  }

 private:
  Draft blank(const Pmu* pmu = nullptr) const {
    Draft draft;
    draft.name = draft.written_name = event_.text;
    if (!pmu) return draft;
    draft.source = pmu;
    draft.pmu = pmu->name();
    draft.attr.type = pmu->type();
    draft.cpus = pmu->cpus();
    draft.is_core = pmu->is_core();
    draft.is_uncore = pmu->is_uncore();
    if (pmu->writes_trace()) set_trace_defaults(*pmu, draft.attr);
    return draft;
  }

  // For a name that was written without its PMU, and is on several: cycles:u becomes cpu_core/cycles/u.
  void name_with_pmu(Draft& draft) const {
    std::string_view terms = event_.text;
    take_until(terms, '/');
    terms = terms.substr(0, terms.rfind('/'));
    draft.name = fmt::format("{}/{}{}{}/{}", draft.pmu, event_.name, terms.empty() ? "" : ",", terms, event_.modifiers);
    draft.is_expansion = true;
  }

  Result<Drafts> with_terms(Drafts drafts) const {
    for (Draft& draft : drafts) SONDE_TRY(apply_terms(catalog_, text_, event_.terms, draft));
    return drafts;
  }

  Result<Drafts> on_pmus(const std::vector<const Pmu*>& pmus) const {
    Drafts drafts;
    std::optional<Error> first_error;
    for (const Pmu* pmu : pmus) {
      if (pmus.size() > 1 && !catalog_.is_chosen(*pmu)) continue;
      Draft draft = blank(pmu);
      if (pmus.size() > 1) {
        draft.name = pmu->name() + event_.text.substr(event_.text.find('/'));
        draft.is_expansion = true;
      }
      // A wildcard may also match PMUs that lack the event.
      const Result<> applied = apply_terms(catalog_, text_, event_.terms, draft);
      if (applied) drafts.push_back(std::move(draft));
      if (!applied && !first_error) first_error = applied.error();
    }
    if (drafts.empty() && first_error) return Failure(*first_error);
    return drafts;
  }

  Drafts on_cores(const perfdata::Attr& attr) const {
    Drafts drafts;
    for (const Pmu* pmu : catalog_.chosen_cores()) {
      Draft& draft = drafts.emplace_back(blank(pmu));
      draft.attr = attr;
      if (!catalog_.is_hybrid()) continue;
      if (attr.type == event_type::raw) {
        draft.attr.type = pmu->type();
      } else {
        draft.attr.config |= uint64_t{pmu->type()} << extended_type_shift;
      }
      name_with_pmu(draft);
    }
    if (drafts.empty()) {  // The kernel has the last word: a container may hide sysfs.
      drafts.push_back(blank());
      drafts.back().attr = attr;
      drafts.back().is_core = true;
    }
    return drafts;
  }

  Drafts generic_event(const GenericEvent& generic) const {
    const perfdata::Attr attr{.type = generic.type, .config = generic.config};
    if (is_core_type(generic.type)) return on_cores(attr);
    Draft draft = blank();
    draft.attr = attr;
    draft.tool = generic.tool;
    draft.pmu = generic.tool == Tool::none ? "software" : "tool";
    return {draft};
  }

  Result<Drafts> tool_event() const {
    const auto generic = find_generic_event(event_.terms.front().name);
    if (generic && generic->tool != Tool::none) return generic_event(*generic);
    return fail_at(text_, event_.terms.front().column, "unknown tool event", {},
                   "there are duration_time, user_time and system_time");
  }

  Result<Drafts> aliases() const {
    Drafts drafts;
    for (const Pmu* pmu : catalog_.pmus().all()) {
      const auto alias = catalog_.is_chosen(*pmu) ? catalog_.find_alias(*pmu, event_.name) : std::nullopt;
      if (alias) SONDE_TRY(apply_alias(catalog_, *alias, drafts.emplace_back(blank(pmu))));
    }
    for (Draft& draft : drafts) {
      if (drafts.size() > 1 || (draft.is_core && catalog_.is_hybrid())) name_with_pmu(draft);
    }
    return drafts;
  }

  Drafts vendor_event() const {
    // libpfm4 goes by the CPU that we run on, which says nothing about a replayed machine.
    const auto encoded = catalog_.kernel().is_replay() ? std::nullopt : encode_with_pfm(event_.name);
    if (!encoded) return {};
    Drafts drafts = on_pmu_of_type(encoded->attr);
    for (Draft& draft : drafts) {
      draft.demands = {.privilege_levels = encoded->names_levels, .guest_or_host = encoded->names_guest_or_host};
    }
    return drafts;
  }

  Drafts on_pmu_of_type(const perfdata::Attr& attr) const {
    if (attr.type == event_type::raw && !catalog_.is_hybrid()) return on_cores(attr);
    for (const Pmu* pmu : catalog_.pmus().all()) {
      if (pmu->type() != attr.type) continue;
      Draft draft = blank(pmu);
      draft.attr = attr;
      return {draft};
    }
    return {};
  }

  Result<Drafts> tracepoints(std::string_view system, std::string_view name) const {
    Drafts drafts;
    for (const Tracepoint& tracepoint : SONDE_TRY(catalog_.find_tracepoints(system, name))) {
      Draft& draft = drafts.emplace_back(blank());
      draft.name = draft.written_name = kernel::without_private_part(tracepoint.name);
      draft.pmu = "tracepoint";
      draft.attr = {.type = event_type::tracepoint, .config = tracepoint.id};
    }
    return drafts;
  }

  Result<Drafts> name_with_colon() const {
    std::string_view rest = event_.name;
    const std::string_view system = take_until(rest, ':');
    const size_t rest_column = event_.column + system.size() + 1;
    const bool follows_event = find_generic_event(system).has_value();
    const bool may_be_tracepoint = rest.find(':') == std::string_view::npos;
    Result<Drafts> drafts = may_be_tracepoint ? tracepoints(system, rest) : Drafts{};
    if (drafts && !drafts->empty()) return drafts;
    if (follows_event) return unknown_modifier(rest_column, rest);
    if (Drafts vendor = vendor_event(); !vendor.empty()) return vendor;
    if (!drafts) return drafts;
    if (!may_be_tracepoint) {
      const size_t name_size = take_until(rest, ':').size();
      return unknown_modifier(rest_column + name_size + 1, rest);
    }
    return fail_at(text_, event_.column, fmt::format("unknown tracepoint '{}'", event_.name), {},
                   did_you_mean(event_.name, SONDE_TRY(catalog_.tracepoint_names("*", "*")),
                                "'sonde list tracepoint' shows those that this kernel has"));
  }

  Failure unknown_modifier(size_t column, std::string_view letters) const {
    if (letters.empty()) return unknown_modifier(column - 1, ":");
    const size_t bad = std::min(letters.find_first_not_of(modifier_letters), letters.size() - 1);
    return fail_at(text_, column + bad, fmt::format("syntax error at column {} of the events", column + bad + 1),
                   fmt::format("'{}' is not a modifier", letters[bad]),
                   "the modifiers are u k h I G H p P S D W e X, after one colon");
  }

  Result<Drafts> breakpoint() const {
    const auto bad = [&](std::string why) {
      return fail_at(text_, event_.column, "cannot set this breakpoint", std::move(why),
                     "write mem:ADDRESS[/LENGTH][:ACCESS], such as mem:0x1000/8:w");
    };
    std::string_view access = std::string_view(event_.name).substr(4);
    std::string_view length = take_until(access, ':');
    const auto address = parse_unsigned(take_until(length, '/'));
    if (!address) return bad("its address is not a number");

    Draft draft = blank();
    draft.pmu = "breakpoint";
    draft.attr = {.type = event_type::breakpoint, .config1 = *address};
    for (const char letter : access.empty() ? "rw" : access) {
      const size_t bit = std::string_view("rwx").find(letter);
      if (bit == std::string_view::npos) return bad(fmt::format("'{}' is not one of r, w and x", letter));
      draft.attr.bp_type |= 1U << bit;
    }
    const bool executes = draft.attr.bp_type & breakpoint_execute;
    if (executes && draft.attr.bp_type & (breakpoint_read | breakpoint_write)) return bad("x does not go with r or w");
    const uint64_t usual_length = executes && catalog_.kernel().architecture() == "x86_64" ? 8 : 4;
    draft.attr.config2 = length.empty() ? usual_length : parse_unsigned(length).value_or(0);
    if (draft.attr.config2 == 0) return bad("its length is not a number above 0");
    return with_terms({draft});
  }

  Failure unknown_name() const {
    std::vector<std::string> known = cache_event_names();
    for (const GenericEvent& generic : generic_events()) {
      known.emplace_back(generic.name);
      if (!generic.other_name.empty()) known.emplace_back(generic.other_name);
    }
    for (const Pmu* pmu : catalog_.pmus().all()) {
      if (event_.has_slashes) known.push_back(pmu->name());
      for (std::string& name : catalog_.alias_names(*pmu)) known.push_back(std::move(name));
    }
    const bool has_counters = !catalog_.pmus().cores().empty();
    if (has_counters) {
      for (PfmEvent& event : list_pfm_events()) known.push_back(std::move(event.name));
    }
    const std::string what = fmt::format("unknown {} '{}'", event_.has_slashes ? "PMU or event" : "event", event_.name);
    const bool names_core = event_.has_slashes && (event_.name == "cpu" || event_.name.starts_with("cpu_"));
    const std::string guess = names_core ? "" : guess_name(known);
    const Error* missing = has_counters ? catalog_.why_no_vendor() : nullptr;
    const bool is_like_vendors = missing && event_.name.find('.') != std::string::npos;
    if (!guess.empty() && !is_like_vendors) return fail_at(text_, event_.column, what, {}, guess);
    if (!has_counters) {
      return fail_at(text_, event_.column, what, why_no_counters(catalog_.kernel()),
                     "'sonde list' shows what works here, such as cpu-clock and page-faults");
    }
    if (missing) return fail_at(text_, event_.column, what, missing->summary(), missing->remedy);
    return fail_at(text_, event_.column, what, {}, "'sonde list' shows what this machine has");
  }

  std::string guess_name(const std::vector<std::string>& known) const {
    // A tracepoint is often written without its system.
    if (const auto found = catalog_.find_tracepoints("*", event_.name); found && !found->empty()) {
      return fmt::format("did you mean '{}'?", found->front().name);
    }
    return did_you_mean(event_.name, known);
  }

  Catalog& catalog_;
  std::string_view text_;
  const WrittenEvent& event_;
};

}  // namespace

Result<Drafts> resolve_event(Catalog& catalog, std::string_view text, const WrittenEvent& event) {
  return EventResolver(catalog, text, event).resolve();
}

}  // namespace sonde::events
