#include "command/address_hider.h"

#include "base/text.h"

namespace sonde::command {
namespace {

bool holds_no_address(perfdata::Record record) {
  using enum perfdata::RecordType;
  using Kind = perfdata::ExtensionKind;
  constexpr std::array plain = {lost, comm,         exit,           throttle,        unthrottle, fork,
                                read, lost_samples, context_switch, switch_cpu_wide, namespaces, cgroup};
  constexpr std::array notes = {Kind::command_line, Kind::unsampled, Kind::mapped_file, Kind::script_function};
  return std::ranges::count(plain, record.type()) > 0 ||
         std::ranges::any_of(notes, [&](Kind kind) { return extension_payload(record, kind).has_value(); });
}

}  // namespace

Result<std::unique_ptr<AddressHider>> AddressHider::make(const perfdata::EventTable& events,
                                                         const resolve::Machine& machine) {
  namespace type = perfdata::event_type;
  for (const auto& [attr, name, ids] : events.all()) {
    if (attr.type == type::tracepoint || attr.type == type::breakpoint ||
        (attr.type == type::software && attr.config == perfdata::software_event::bpf_output)) {
      return fail("cannot hide the addresses of " + printable(name), "that event has them in its own data",
                  "record without it, or share a report or an export instead");
    }
  }
  return std::unique_ptr<AddressHider>(new AddressHider(events, machine));
}

AddressHider::AddressHider(const perfdata::EventTable& events, const resolve::Machine& machine)
    : original_(events), machine_(machine) {
  namespace field = perfdata::sample_field;
  for (perfdata::Event event : events.all()) {
    event.attr.sample_type &= ~(field::raw | field::regs_user | field::regs_intr | field::stack_user | field::aux);
    event.attr.sample_regs_user = event.attr.sample_regs_intr = event.attr.sample_stack_user = 0;
    hidden_.add(std::move(event));
  }
}

Result<Bytes> AddressHider::hide(ByteSpan records) {
  Bytes out;
  while (const auto record = perfdata::first_record(records)) {
    records = records.subspan(record->size());
    const uint32_t event = original_.index_of(*record);
    if (holds_no_address(*record)) {
      ByteWriter(out).append(record->bytes());
    } else if (record->type() != perfdata::RecordType::sample) {
      SONDE_TRY(hide_side_band(*record, original_.layout(event < original_.size() ? event : 0), out));
    } else if (event < original_.size()) {
      hide_sample(*record, event, out);
    }
  }
  return out;
}

void AddressHider::hide_sample(perfdata::Record record, uint32_t event, Bytes& out) {
  perfdata::Sample sample;
  if (!original_.layout(event).decode(record, sample)) return;
  if (original_[event].attr.samples(perfdata::sample_field::phys_addr)) return void(++dropped_samples_);
  resolver_.enter(sample.pid, sample.tid, {sample.time, UINT64_MAX - 1});
  sample.ip = moved(sample.ip);
  sample.addr = moved(sample.addr);
  std::vector<uint64_t> chain(sample.callchain.size());
  for (size_t i = 0; i < chain.size(); ++i) {
    const uint64_t entry = sample.callchain[i];
    const bool is_mark = entry >= perfdata::chain_marker::lowest || entry == perfdata::truncated_stack_address ||
                         (i > 0 && chain[i - 1] == perfdata::chain_marker::user_deferred);
    chain[i] = is_mark ? entry : moved(entry);
  }
  std::vector<perfdata::Branch> branches(sample.branches.size());
  for (size_t i = 0; i < branches.size(); ++i) {
    branches[i] = sample.branches[i];
    branches[i].from = moved(branches[i].from);
    branches[i].to = moved(branches[i].to);
  }
  sample.callchain = perfdata::Packed(chain);
  sample.branches = perfdata::Packed(branches);
  hidden_.layout(event).encode(sample, out);
}

Result<> AddressHider::hide_side_band(perfdata::Record record, const perfdata::SampleLayout& layout, Bytes& out) {
  auto decoded = decode_side_band(record, layout);
  if (!decoded) return {};
  const perfdata::Origin origin = layout.origin_of(record);
  std::vector<uint64_t> chain;
  if (auto* mmap = std::get_if<perfdata::MmapRecord>(&*decoded)) {
    const bool is_kernel = mmap->cpu_mode == perfdata::CpuMode::kernel;
    const uint64_t start = SONDE_TRY(place(mmap->start, mmap->length, is_kernel));
    // The kernel's offset is the address of a symbol, and that of memory without a file is where it first lay.
    if (is_kernel && mmap->path.starts_with("[kernel.kallsyms")) {
      if (mmap->file_offset != 0) mmap->file_offset += start - mmap->start;
    } else if (!mmap->path.starts_with('/') || mmap->path.starts_with("//")) {
      mmap->file_offset = 0;
    }
    mmap->start = start;
  } else if (auto* symbol = std::get_if<perfdata::KsymbolRecord>(&*decoded)) {
    symbol->address = SONDE_TRY(place(symbol->address, symbol->length, true));
  } else if (auto* deferred = std::get_if<perfdata::DeferredChainRecord>(&*decoded)) {
    resolver_.enter(origin.pid, origin.tid, {origin.time, UINT64_MAX - 1});
    for (size_t i = 0; i < deferred->callchain.size(); ++i) chain.push_back(moved(deferred->callchain[i]));
    deferred->callchain = perfdata::Packed(chain);
  } else {
    return {};
  }
  encode_side_band(*decoded, origin, layout, out);
  return {};
}

Result<uint64_t> AddressHider::place(uint64_t start, uint64_t length, bool is_kernel) {
  constexpr uint64_t page = 4096, largest = uint64_t{1} << 44, user_end = 0x7000'0000'0000,
                     kernel_end = 0xffff'f000'0000'0000;
  const auto [known, is_new] = places_.try_emplace({start, start + length});
  if (!is_new) return known->second;
  uint64_t& next = is_kernel ? next_kernel_ : next_user_;
  // A length that reaches the end of memory would give the start away.
  if (length > largest || start + length + 1 <= 1 || next > (is_kernel ? kernel_end : user_end))
    return fail("cannot hide the addresses", "a mapping is too large to be moved");
  known->second = next + start % page;
  next += align_up(length, page) + 2 * page;
  return known->second;
}

uint64_t AddressHider::moved(uint64_t address) const {
  if (machine_.dsos().script_at(RuntimeAddress{address})) return address;  // It is made up already.
  for (const perfdata::CpuMode mode : {perfdata::CpuMode::user, perfdata::CpuMode::kernel}) {
    const resolve::Mapping* mapping = resolver_.mapping_at(RuntimeAddress{address}, mode);
    const auto known = mapping ? places_.find({raw(mapping->start), raw(mapping->end)}) : places_.end();
    if (known != places_.end()) return known->second + (address - raw(mapping->start));
  }
  return 0;
}

}  // namespace sonde::command
