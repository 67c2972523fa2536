#include "features/script/script_fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"
#include "itrace/branch_note.h"

namespace sonde::features {
namespace {

namespace sampled = perfdata::sample_field;

struct ScriptFieldInfo {
  std::string_view name;
  ScriptField field;
  uint64_t needs = 0;  // Any of these bits of sample_type.
  std::string_view needs_name;
  std::string_view record_option;
};

constexpr ScriptFieldInfo script_field_table[] = {
    {"comm", ScriptField::comm},
    {"pid", ScriptField::pid, sampled::tid, "TID"},
    {"tid", ScriptField::tid, sampled::tid, "TID"},
    {"cpu", ScriptField::cpu, sampled::cpu, "CPU", "--sample-cpu"},
    {"misc", ScriptField::misc},
    {"time", ScriptField::time, sampled::time, "TIME", "-T"},
    {"period", ScriptField::period},
    {"event", ScriptField::event},
    {"flags", ScriptField::flags},
    {"trace", ScriptField::trace},
    {"addr", ScriptField::addr, sampled::addr, "ADDR", "-d"},
    {"data_src", ScriptField::data_src, sampled::data_src, "DATA_SRC", "-d"},
    {"weight", ScriptField::weight, sampled::weight | sampled::weight_struct, "WEIGHT", "-W"},
    {"ins_lat", ScriptField::ins_lat, sampled::weight_struct, "WEIGHT_STRUCT", "-W"},
    {"retire_lat", ScriptField::retire_lat, sampled::weight_struct, "WEIGHT_STRUCT", "-W"},
    {"cgroup", ScriptField::cgroup, sampled::cgroup, "CGROUP", "--all-cgroups"},
    {"ip", ScriptField::ip, sampled::ip, "IP"},
    {"sym", ScriptField::sym},
    {"symoff", ScriptField::symoff},
    {"dso", ScriptField::dso},
    {"dsoff", ScriptField::dsoff},
    {"srcline", ScriptField::srcline},
    {"iregs", ScriptField::iregs, sampled::regs_intr, "IREGS", "-I"},
    {"uregs", ScriptField::uregs, sampled::regs_user, "UREGS", "--user-regs"},
    {"brstack", ScriptField::brstack},
    {"brstacksym", ScriptField::brstacksym},
    {"brstackoff", ScriptField::brstackoff},
    {"phys_addr", ScriptField::phys_addr, sampled::phys_addr, "PHYS_ADDR", "--phys-data"},
    {"data_page_size", ScriptField::data_page_size, sampled::data_page_size, "DATA_PAGE_SIZE"},
    {"code_page_size", ScriptField::code_page_size, sampled::code_page_size, "CODE_PAGE_SIZE"},
    {"insnlen", ScriptField::insnlen, sampled::ip, "IP"},
    {"insn", ScriptField::insn, sampled::ip, "IP"},
    {"disasm", ScriptField::disasm, sampled::ip, "IP"},
    {"brstackinsn", ScriptField::brstackinsn, sampled::branch_stack, "BRANCH_STACK", "-b"},
    {"srccode", ScriptField::srccode, sampled::ip, "IP"},
    {"tod", ScriptField::tod, sampled::time, "TIME", "-T"},
    {"callindent", ScriptField::callindent},
    {"metric", ScriptField::metric},
    {"brcntr", ScriptField::brcntr, sampled::branch_stack, "BRANCH_STACK", "-j any,counter"},
    {"bpf-output", ScriptField::bpf_output},
    {"brstackinsnlen", ScriptField::brstackinsnlen, sampled::branch_stack, "BRANCH_STACK", "-b"},
    {"brstackdisasm", ScriptField::brstackdisasm, sampled::branch_stack, "BRANCH_STACK", "-b"},
};

constexpr std::string_view fields_only_in_perf = "synth ipc machine_pid vcpu";

// Taking away a field that we never print does no harm, so that gives nothing rather than an error.
Result<std::optional<ScriptField>> find_script_field(const std::string& name, bool is_removed) {
  std::vector<std::string> names;
  for (const ScriptFieldInfo& info : script_field_table) {
    if (info.name == name) return info.field;
    names.emplace_back(info.name);
  }
  const std::string all = fmt::format("the fields are: {}", fmt::join(names, " "));
  if (std::ranges::count(split_list(fields_only_in_perf, ' '), name) == 0) {
    return fail_usage({}, fmt::format("there is no field '{}'", printable(name)), did_you_mean(name, names, all));
  }
  if (is_removed) return std::nullopt;
  return fail_usage({}, fmt::format("perf's field '{}' is not supported", name), all);
}

}  // namespace

Result<> FieldChoice::parse(std::string_view text) {
  std::span<Choice> chosen = choices_;
  if (text.find(':') != std::string_view::npos) {
    const std::vector<std::string_view> types = split_list("hw,sw,trace,raw,break,synth");
    const std::string type = lower_case(trim(take_until(text, ':')));
    const auto found = std::ranges::find(types, type);
    if (found == types.end()) {
      return fail_usage({}, fmt::format("there is no type of event '{}'", printable(type)),
                        fmt::format("the types are: {}", fmt::join(types, " ")));
    }
    chosen = chosen.subspan(found - types.begin(), 1);
  } else if (split_list(text).empty()) {
    return fail_usage({}, "it names no field", "to hide one type of event, write its name and a colon, such as sw:");
  }

  const std::vector<std::string_view> items = split_list(text);
  const auto is_change = [](std::string_view item) { return item.starts_with('+') || item.starts_with('-'); };
  if (std::ranges::none_of(items, is_change)) {
    std::ranges::fill(chosen, Choice{.replaces_defaults = true});
  } else if (!std::ranges::all_of(items, is_change)) {
    return fail_usage({}, "some of its fields have a + or a -, and some do not",
                      "either list all the fields, or give each a sign to change the defaults");
  }
  for (const std::string_view item : items) {
    const bool is_removed = item.starts_with('-');
    const auto field = SONDE_TRY(find_script_field(lower_case(trim(item.substr(is_change(item)))), is_removed));
    if (!field) continue;
    for (Choice& choice : chosen) {
      (is_removed ? choice.removed : choice.added).add(*field);
      (is_removed ? choice.added : choice.removed).remove({*field});
    }
  }
  return {};
}

bool FieldChoice::may_show(ScriptField field) const {
  return std::ranges::any_of(choices_, [&](const Choice& choice) {
    return choice.added.has(field) || !(choice.replaces_defaults || choice.removed.has(field));
  });
}

FieldChoice::Type FieldChoice::type_of(const perfdata::Attr& attr, const perfdata::Features& features) {
  constexpr Type fixed[] = {hardware, software, tracepoint, other, raw, breakpoint};
  if (attr.type < std::size(fixed)) return fixed[attr.type];
  const auto is_its_core_pmu = [&](const perfdata::PmuMapping& pmu) {
    return pmu.type == attr.type && (pmu.name.starts_with("cpu") || pmu.name.starts_with("armv"));
  };
  return std::ranges::any_of(features.pmu_mappings(), is_its_core_pmu) ? raw : other;
}

Result<ScriptFields> FieldChoice::for_event(const perfdata::Event& recorded, Type type, bool shows_stacks) const {
  using enum ScriptField;
  const Choice& choice = choices_[type];
  ScriptFields fields = choice.added;
  if (!choice.replaces_defaults) {
    fields.add({comm, tid, cpu, time, event, type == tracepoint ? trace : period});
    // As in perf, a tracepoint's stack is among its defaults only while they are left alone.
    const bool is_unchanged = choice.added.empty() && choice.removed.empty();
    if (type != tracepoint || (is_unchanged && shows_stacks && recorded.attr.samples(sampled::callchain)))
      fields.add({ip, sym, symoff, dso});
    if (type == software) fields.add(bpf_output);
    if (itrace::samples_every_branch(recorded.attr)) fields.add(addr);
    if (type == raw)
      fields.add({addr, data_src, weight, ins_lat, retire_lat, phys_addr, data_page_size, code_page_size});
  }
  if (fields.has(dsoff)) fields.add(dso);
  // The events that sonde makes up have that config too, and their raw data is not a program's output.
  if (type != software || recorded.attr.config != perfdata::software_event::bpf_output ||
      !recorded.attr.samples(sampled::raw) ||
      (!choice.added.has(bpf_output) && recorded.name.find("bpf") == std::string::npos))
    fields.remove({bpf_output});
  fields.remove(choice.removed);

  for (const ScriptFieldInfo& info : script_field_table) {
    if (!fields.has(info.field) || info.needs == 0 || recorded.attr.samples(info.needs)) continue;
    if (choice.added.has(info.field) && !recorded.attr.is_dummy()) {
      // BOLT goes on only if it finds these two sentences, word for word.
      return fail(
          fmt::format("Samples for '{}' event do not have {} attribute set. Cannot print '{}' field.",
                      printable(recorded.name), info.needs_name, info.name),
          {}, info.record_option.empty() ? "leave the field out" : fmt::format("record with {}", info.record_option));
    }
    fields.remove({info.field});
  }
  if (fields.has(brstackinsnlen) || fields.has(brstackdisasm) || fields.has(brcntr)) fields.add(brstackinsn);
  if (fields.has(brstackinsn) && !(recorded.attr.branch_sample_type & perfdata::branch_kind::any)) {
    return fail("cannot print 'brstackinsn'",
                fmt::format("'{}' recorded only some kinds of branches", printable(recorded.name)), "record with -b");
  }
  if (choice.added.has(symoff) && !fields.has(sym)) return fail_usage("cannot print 'symoff' without 'sym'");
  if (choice.added.has(srcline) && !fields.has(ip) && type != tracepoint) {
    return fail_usage("cannot print 'srcline' without 'ip'");
  }
  return fields;
}

Result<std::vector<ScriptFields>> FieldChoice::for_events(const perfdata::Metadata& metadata, bool shows_stacks) const {
  std::vector<ScriptFields> fields;
  for (const perfdata::Event& event : metadata.events.all()) {
    fields.push_back(SONDE_TRY(for_event(event, type_of(event.attr, metadata.features), shows_stacks)));
  }
  const auto reads_group = [](const perfdata::Event& event) { return event.attr.samples(sampled::read); };
  if (std::ranges::any_of(fields, [](ScriptFields each) { return each.has(ScriptField::metric); }) &&
      std::ranges::none_of(metadata.events.all(), reads_group)) {
    return fail("cannot print 'metric'", "no sample has the counts of a group",
                "record with -e '{cycles,instructions}:S'");
  }
  return fields;
}

}  // namespace sonde::features
