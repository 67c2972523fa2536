#include "features/script/python/sample_objects.h"

#include <fmt/format.h>

#include "base/text.h"
#include "features/script/plugins/sample_facts.h"
#include "profile/keys/memory_access.h"
#include "text/sample_parts.h"

namespace sonde::features::python {
namespace {

// Beyond this a cache is emptied, and the addresses in use soon come back.
constexpr size_t most_kept_places = 50'000;

template <typename Value>
void put(const Ref& into, const char* name, Value&& content) {
  into.set(key(name), value(std::forward<Value>(content)));
}

void put_data_source(const Ref& into, uint64_t data_src) {
  const auto access = profile::MemoryAccess::from(data_src);
  put(into, "datasrc", data_src);
  put(into, "datasrc_decode",
      fmt::format("|OP {}|LVL {}|SNP {}|TLB {}|LCK {}|BLK {}", access.operation_text(), access.level_text(),
                  access.snoop_text(), access.tlb_text(), access.lock_text(), access.blocked_text()));
}

}  // namespace

SampleObjects::SampleObjects(const ScriptInput& input)
    : input_(input),
      frames_(input.recording.frames()),
      register_names_(text::register_names(input.recording.metadata().features)),
      no_counter_(tuple(0, 0)),
      no_counter_or_loss_(tuple(0, 0, 0)) {
  for (const perfdata::Event& event : input.recording.metadata().events.all()) {
    blank_fields_.push_back(blank_fields(event.attr));
    attrs_.push_back(bytes(std::as_bytes(std::span(&event.attr, 1))));
  }
}

Ref SampleObjects::lasting_text(const std::string& text) {
  Ref& known = texts_[&text];
  if (!known) known = value(text);
  return known;
}

Ref SampleObjects::thread_name(const resolve::Thread& thread) { return lasting_text(*thread.name); }

const std::vector<SampleObjects::ChainEntry>& SampleObjects::chain_entries(Where where) {
  if (chain_entries_.size() > most_kept_places) chain_entries_.clear();
  const auto [place, is_new] = chain_entries_.try_emplace(where);
  if (!is_new) return place->second;
  const resolve::FrameKey& frame = frames_[where.first];
  const resolve::Site bare{input_.inlines ? nullptr : frames_.function(where.first)};
  for (const resolve::Site& site : input_.inlines ? frames_.sites(where.first) : std::span(&bare, 1)) {
    ChainEntry& made = place->second.emplace_back(ChainEntry{dict()});
    made.entry.set(keys_.ip, value(raw(where.second)));
    if (site.function && site.function->has_name()) {
      const resolve::Function& real = *(frames_.function(where.first) ?: site.function);
      const uint64_t start = raw(real.identity().offset);
      made.symbol = dict();
      put(made.symbol, "start", start);
      put(made.symbol, "end", start + real.identity().size);
      put(made.symbol, "binding", elf_binding(real));
      put(made.symbol, "name", lasting_text(site.function->name()));
      made.entry.set(keys_.sym, none());
      put(made.entry, "sym_off", raw(frame.offset) - start);
      if (!site.file.empty()) put(made.entry, "sym_srcline", fmt::format("{}:{}", base_name(site.file), site.line));
    }
    if (frame.dso) put(made.entry, "dso", lasting_text(frame.dso->path()));
  }
  return place->second;
}

Ref SampleObjects::call_chain(const HookedSample& hooked) {
  Ref chain = list();
  const perfdata::Attr& attr = input_.recording.metadata().events[hooked.event].attr;
  if (!attr.samples(perfdata::sample_field::callchain)) return chain;
  const resolve::Stack stack = hooked.resolver.stack(hooked.sample, attr, input_.max_stack);
  for (size_t i = 0; i < stack.frames.size(); ++i) {
    for (const ChainEntry& kept : chain_entries({stack.frames[i], stack.addresses[i]})) {
      const Ref entry = copy(kept.entry);
      if (kept.symbol) entry.set(keys_.sym, copy(kept.symbol));
      chain.append(entry);
    }
  }
  return chain;
}

void SampleObjects::add_place(const Ref& into, const std::string& prefix, Where where,
                              const resolve::Resolver& resolver) {
  const resolve::FrameKey& frame = frames_[where.first];
  const auto add = [&](const char* name, const auto& content) { put(into, (prefix + name).c_str(), content); };
  if (!frame.dso) return;
  add("dso", lasting_text(frame.dso->path()));
  add("dso_bid", frame.dso->identity().build_id.hex());
  if (const resolve::Mapping* mapping = resolver.mapping_at(where.second, frame.mode)) {
    add("dso_map_start", raw(mapping->start));
    add("dso_map_end", raw(mapping->end));
    add("map_pgoff", frame.dso->in_kernel() ? 0 : raw(mapping->start_offset));
  }
  if (const resolve::Function* function = named_function(frames_, where.first)) {
    add("symbol", lasting_text(function->name()));
    add("symoff", frame.offset - function->identity().offset);
  }
}

Ref SampleObjects::blank_whole(const HookedSample& hooked, resolve::FrameId frame) {
  Ref blank = dict();
  put(blank, "ev_name", lasting_text(input_.recording.metadata().events[hooked.event].name));
  put(blank, "attr", attrs_[hooked.event]);
  blank.set(keys_.sample, none());
  blank.set(keys_.raw_buf, bytes({}));
  blank.set(keys_.comm, none());
  add_place(blank, "", {frame, RuntimeAddress{hooked.sample.ip}}, hooked.resolver);
  for (const Ref* name : {&keys_.callchain, &keys_.brstack, &keys_.brstacksym}) blank.set(*name, none());
  return blank;
}

Ref SampleObjects::blank_fields(const perfdata::Attr& attr) const {
  Ref blank = dict();
  blank.set(keys_.id, value(UINT64_MAX));
  blank.set(keys_.stream_id, value(UINT64_MAX));
  for (const char* name : {"pid", "tid", "cpu", "ip", "time", "period", "phys_addr", "addr"}) put(blank, name, 0);
  if (attr.read_format & perfdata::read_field::time_enabled) put(blank, "time_enabled", 0);
  if (attr.read_format & perfdata::read_field::time_running) put(blank, "time_running", 0);
  for (const char* name : {"values", "weight", "ins_lat", "transaction"}) put(blank, name, 0);
  put_data_source(blank, data_source_or_none({}, {}));
  put(blank, "cpumode", 0);
  return blank;
}

Ref SampleObjects::counter_values(const perfdata::Sample& sample, const perfdata::Attr& attr) const {
  const bool has_losses = attr.read_format & perfdata::read_field::lost;
  Ref values = list();
  for (size_t i = 0; i < sample.counters.size(); ++i) {
    const perfdata::Counter counter = sample.counters[i];
    values.append(has_losses ? tuple(counter.id, counter.value, counter.lost) : tuple(counter.id, counter.value));
  }
  if (sample.counters.size() == 0 && !(attr.read_format & perfdata::read_field::group))
    values.append(has_losses ? no_counter_or_loss_ : no_counter_);
  return values;
}

Ref SampleObjects::fields(const HookedSample& hooked, const perfdata::Attr& attr) {
  namespace field = perfdata::sample_field;
  const perfdata::Sample& sample = hooked.sample;
  Ref result = copy(blank_fields_[hooked.event]);
  if (attr.samples(field::id | field::identifier)) result.set(keys_.id, value(sample.id));
  if (attr.samples(field::stream_id)) result.set(keys_.stream_id, value(sample.stream_id));
  result.set(keys_.pid, value(sample.pid));
  result.set(keys_.tid, value(sample.tid));
  result.set(keys_.cpu, value(sample.cpu));
  result.set(keys_.ip, value(sample.ip));
  result.set(keys_.time, value(sample.time));
  result.set(keys_.period, value(sample.period));
  result.set(keys_.values, counter_values(sample, attr));
  result.set(keys_.cpumode, value(static_cast<int>(sample.cpu_mode())));
  if (sample.addr) result.set(keys_.addr, value(sample.addr));
  if (sample.phys_addr) put(result, "phys_addr", sample.phys_addr);
  if (sample.weight) put(result, "weight", sample.weight);
  if (sample.weight2) put(result, "ins_lat", sample.weight2);
  if (sample.transaction) put(result, "transaction", sample.transaction);
  if (attr.samples(field::data_src)) put_data_source(result, sample.data_src);
  if (sample.counters.size() > 0) {
    if (attr.read_format & perfdata::read_field::time_enabled)
      put(result, "time_enabled", sample.counters.time_enabled());
    if (attr.read_format & perfdata::read_field::time_running)
      put(result, "time_running", sample.counters.time_running());
  }
  if (samples_faulting_address(attr)) {
    const RuntimeAddress address{sample.addr};
    put(result, "addr_correlates_sym", true);
    add_place(result, "addr_", {hooked.resolver.frame_in_any_mode(address), address}, hooked.resolver);
  }
  return result;
}

void SampleObjects::add_branches(const Ref& into, const HookedSample& hooked) {
  const Ref by_address = list(), by_symbol = list();
  const auto dso_name = [&](resolve::FrameId frame) {
    return frames_[frame].dso ? lasting_text(frames_[frame].dso->path()) : value("[unknown]");
  };
  const auto place_name = [&](resolve::FrameId frame) -> std::string {
    const resolve::Function* function = named_function(frames_, frame);
    if (!function) return "[unknown]";
    return fmt::format("{}+{:#x}", function->name(), frames_[frame].offset - function->identity().offset);
  };
  for (size_t i = 0; i < hooked.sample.branches.size(); ++i) {
    const perfdata::Branch branch = hooked.sample.branches[i];
    const resolve::FrameId from = hooked.resolver.frame_in_any_mode(RuntimeAddress{branch.from});
    const resolve::FrameId to = hooked.resolver.frame_in_any_mode(RuntimeAddress{branch.to});
    const Ref numbers = dict(), words = dict();
    put(numbers, "from", branch.from);
    put(numbers, "to", branch.to);
    put(numbers, "mispred", branch.mispredicted != 0);
    put(numbers, "predicted", branch.predicted != 0);
    put(numbers, "in_tx", branch.in_transaction != 0);
    put(numbers, "abort", branch.aborted != 0);
    put(numbers, "cycles", uint64_t{branch.cycles});
    put(numbers, "from_dsoname", dso_name(from));
    put(numbers, "to_dsoname", dso_name(to));
    by_address.append(numbers);
    put(words, "from", place_name(from));
    put(words, "to", place_name(to));
    put(words, "pred", branch.predicted ? "P" : branch.mispredicted ? "M" : "-");
    put(words, "in_tx", branch.in_transaction ? "X" : "-");
    put(words, "abort", branch.aborted ? "A" : "-");
    by_symbol.append(words);
  }
  into.set(keys_.brstack, by_address);
  into.set(keys_.brstacksym, by_symbol);
}

Ref SampleObjects::registers_text(const perfdata::Registers& registers) const {
  std::string text;
  size_t index = 0;
  for (uint64_t rest = registers.abi == perfdata::Registers::none ? 0 : registers.mask; rest != 0; rest &= rest - 1)
    text += fmt::format("{:>5}:{:#x} ", register_names_[std::countr_zero(rest)], registers.values[index++]);
  return value(text);
}

Ref SampleObjects::whole(const HookedSample& hooked, const Ref& chain) {
  const perfdata::Sample& sample = hooked.sample;
  const perfdata::Attr& attr = input_.recording.metadata().events[hooked.event].attr;
  const resolve::FrameId frame = hooked.resolver.sampled_frame(sample);
  if (blank_wholes_.size() > most_kept_places) blank_wholes_.clear();
  Ref& blank = blank_wholes_[{hooked.event, {frame, RuntimeAddress{sample.ip}}}];
  if (!blank) blank = blank_whole(hooked, frame);

  Ref result = copy(blank);
  result.set(keys_.sample, fields(hooked, attr));
  if (!sample.raw.empty()) result.set(keys_.raw_buf, bytes(sample.raw));
  result.set(keys_.comm, thread_name(hooked.resolver.thread()));
  result.set(keys_.callchain, chain);
  add_branches(result, hooked);
  if (attr.samples(perfdata::sample_field::regs_intr)) put(result, "iregs", registers_text(sample.interrupt_registers));
  if (attr.samples(perfdata::sample_field::regs_user)) put(result, "uregs", registers_text(sample.user_registers));
  return result;
}

}  // namespace sonde::features::python
