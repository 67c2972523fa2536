#include "text/record_dump.h"

#include <fmt/format.h>

#include "base/text.h"
#include "profile/keys/page_sizes.h"
#include "text/record_text.h"
#include "text/sample_parts.h"

namespace sonde::text {
namespace {

namespace stored = perfdata::sample_field;

void dump_bytes(Output& out, ByteSpan bytes) {
  constexpr size_t per_line = 16;
  out.print(".\n. ... raw event: size {} bytes\n", bytes.size());
  for (size_t start = 0; start < bytes.size(); start += per_line) {
    std::string digits(3 * per_line, ' '), letters(per_line, ' ');
    for (size_t i = 0; i < per_line && start + i < bytes.size(); ++i) {
      const auto byte = std::to_integer<uint8_t>(bytes[start + i]);
      digits[3 * i + 1] = "0123456789abcdef"[byte >> 4];
      digits[3 * i + 2] = "0123456789abcdef"[byte & 15];
      letters[i] = byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
    }
    out.print(".  {:04x}: {}  {}\n", start, digits, letters);
  }
  out.line();
}

std::string_view marker_note(uint64_t entry) {
  switch (entry) {
    case perfdata::chain_marker::hypervisor:
      return " (PERF_CONTEXT_HV)";
    case perfdata::chain_marker::kernel:
      return " (PERF_CONTEXT_KERNEL)";
    case perfdata::chain_marker::user:
      return " (PERF_CONTEXT_USER)";
    case perfdata::chain_marker::user_deferred:
      return " (PERF_CONTEXT_USER_DEFERRED)";
    case perfdata::chain_marker::guest:
      return " (PERF_CONTEXT_GUEST)";
    case perfdata::chain_marker::guest_kernel:
      return " (PERF_CONTEXT_GUEST_KERNEL)";
    case perfdata::chain_marker::guest_user:
      return " (PERF_CONTEXT_GUEST_USER)";
    default:
      return "";
  }
}

void dump_callchain(Output& out, perfdata::Packed<uint64_t> chain) {
  out.print("... FP chain: nr:{}\n", chain.size());
  for (size_t i = 0; i < chain.size(); ++i) out.print("..... {:2}: {:016x}{}\n", i, chain[i], marker_note(chain[i]));
}

void dump_branches(Output& out, perfdata::Packed<perfdata::Branch> branches, const perfdata::Attr& attr) {
  if (attr.branch_sample_type & perfdata::branch_kind::call_stack) {
    out.print("... branch callstack: nr:{}\n", branches.size() + 1);
    if (!branches.empty()) out.print(".....  0: {:016x}\n", branches[0].to);
    for (size_t i = 0; i < branches.size(); ++i) out.print("..... {:2}: {:016x}\n", i + 1, branches[i].from);
    return;
  }
  out.print("... branch stack: nr:{}\n", branches.size());
  for (size_t i = 0; i < branches.size(); ++i) {
    const perfdata::Branch branch = branches[i];
    out.print("..... {:2}: {:016x} -> {:016x} {} cycles {}{}{}{} {:x} {} {}\n", i, branch.from, branch.to,
              uint64_t{branch.cycles}, branch.mispredicted ? 'M' : ' ', branch.predicted ? 'P' : ' ',
              branch.aborted ? 'A' : ' ', branch.in_transaction ? 'T' : ' ', uint64_t{branch.reserved},
              branch_type_name(branch), speculation_name(branch));
  }
}

void dump_registers(Output& out, std::string_view kind, const perfdata::Registers& registers,
                    std::span<const std::string> names) {
  if (registers.abi == perfdata::Registers::none) return;
  out.print("... {} regs: mask {:#x} ABI {}-bit\n", kind, registers.mask,
            registers.abi == perfdata::Registers::bits32 ? 32 : 64);
  for (unsigned number = 0; number < names.size(); ++number) {
    if (const auto value = registers.get(number)) out.print(".... {:5} 0x{:016x}\n", names[number], *value);
  }
}

void dump_counters(Output& out, const perfdata::Counters& counters, uint64_t format) {
  namespace field = perfdata::read_field;
  out.line("... sample_read:");
  if (format & field::time_enabled) out.print("...... time enabled {:016x}\n", counters.time_enabled());
  if (format & field::time_running) out.print("...... time running {:016x}\n", counters.time_running());
  if (format & field::group) out.print(".... group nr {}\n", counters.size());
  for (size_t i = 0; i < counters.size(); ++i) {
    out.print("..... id {:016x}, value {:016x}", counters[i].id, counters[i].value);
    out.line(format & field::lost ? fmt::format(", lost {}", counters[i].lost) : "");
  }
}

void dump_sample(Output& out, perfdata::Record record, const perfdata::SampleLayout& layout,
                 std::span<const std::string> register_names) {
  const perfdata::Attr& attr = layout.attr();
  perfdata::Sample sample;
  if (!layout.decode(record, sample)) return out.line("PERF_RECORD_SAMPLE: too short for its fields");
  out.print("PERF_RECORD_SAMPLE(IP, {:#x}): {}/{}: {}{:x} period: {} addr: {}{:x}\n", record.misc(), sample.pid,
            sample.tid, sample.ip ? "0x" : "", sample.ip, sample.period, sample.addr ? "0x" : "", sample.addr);
  if (attr.samples(stored::callchain)) dump_callchain(out, sample.callchain);
  if (attr.samples(stored::branch_stack)) dump_branches(out, sample.branches, attr);
  dump_registers(out, "user", sample.user_registers, register_names);
  dump_registers(out, "intr", sample.interrupt_registers, register_names);
  if (attr.samples(stored::stack_user)) {
    const std::byte* copy = sample.user_stack.data();
    out.print("... ustack: size {}, offset {:#x}\n", sample.user_stack.size(),
              copy ? copy - record.bytes().data() - sizeof(uint64_t) : 0);
  }
  if (attr.samples(stored::weight)) out.print("... weight: {}\n", sample.weight);
  if (attr.samples(stored::weight_struct)) {
    out.print("... weight: {},{:#x},{:#x}\n", sample.weight, sample.weight2, sample.weight3);
  }
  if (attr.samples(stored::data_src)) out.print(" . data_src: {:#x}\n", sample.data_src);
  if (attr.samples(stored::phys_addr)) out.print(" .. phys_addr: {:#x}\n", sample.phys_addr);
  if (attr.samples(stored::data_page_size))
    out.print(" .. data page size: {}\n", profile::page_size_name(sample.data_page_size));
  if (attr.samples(stored::code_page_size))
    out.print(" .. code page size: {}\n", profile::page_size_name(sample.code_page_size));
  if (attr.samples(stored::transaction)) out.print("... transaction: {:x}\n", sample.transaction);
  if (attr.samples(stored::read)) dump_counters(out, sample.counters, attr.read_format);
}

bool has_event_layout(perfdata::Record record, const perfdata::EventTable& events) {
  return is_from_kernel(record.type()) && events.size() > 0;
}

perfdata::Origin dumped_origin(perfdata::Record record, const perfdata::EventTable& events) {
  return has_event_layout(record, events) ? layout_of(record, events).origin_of(record) : perfdata::Origin{};
}

// The CPU and the time, as far as the events have them.
std::string dumped_moment(perfdata::Record record, const perfdata::EventTable& events) {
  if (events.size() == 0) return "-1 -1 ";
  const perfdata::Attr& attr = events[0].attr;
  if (record.type() != perfdata::RecordType::sample && !attr.sample_id_all) return "-1 -1 ";
  const perfdata::Origin origin = dumped_origin(record, events);
  const auto any_has = [&](uint64_t field) {
    return std::ranges::any_of(events.all(), [&](const perfdata::Event& event) { return event.attr.samples(field); });
  };
  return (any_has(stored::cpu) ? fmt::format("{} ", is_from_kernel(record.type()) ? origin.cpu : 0) : "") +
         (any_has(stored::time) ? fmt::format("{} ", origin.time) : "");
}

}  // namespace

void RecordDump::observe(perfdata::Record record, uint64_t offset, const perfdata::Metadata& metadata) {
  const uint64_t time = dumped_origin(record, metadata.events).time;
  if (time == 0 && record.type() != perfdata::RecordType::sample) return print(record, offset, metadata);
  waiting_.emplace(time, Waiting{offset, Bytes(record.bytes().begin(), record.bytes().end())});
}

void RecordDump::print_through(const perfdata::OrderedRecord& record, const perfdata::Metadata& metadata) {
  const uint64_t time = dumped_origin(record.record, metadata.events).time;
  if (time == 0 && record.record.type() != perfdata::RecordType::sample) return;
  while (!waiting_.empty() && waiting_.begin()->first <= time) {
    const bool is_at_time = waiting_.begin()->first == time;
    if (print_earliest(metadata) == record.record.type() && is_at_time) return;
  }
}

void RecordDump::print_rest(const perfdata::Metadata& metadata) {
  while (!waiting_.empty()) print_earliest(metadata);
}

perfdata::RecordType RecordDump::print_earliest(const perfdata::Metadata& metadata) {
  const Waiting earliest = std::move(waiting_.extract(waiting_.begin()).mapped());
  const perfdata::Record record(earliest.bytes.data());
  print(record, earliest.offset, metadata);
  return record.type();
}

void RecordDump::print(perfdata::Record record, uint64_t offset, const perfdata::Metadata& metadata) {
  if (out_.failed()) return;
  if (metadata.is_pipe) offset -= perfdata::pipe_header_size;
  const std::string place = offset == 0 ? "0" : fmt::format("{:#x}", offset);
  out_.print("\n{}@{} [{:#x}]: event: {}\n", place, metadata.is_pipe ? "pipe" : printable(metadata.path), record.size(),
             static_cast<uint32_t>(record.type()));
  dump_bytes(out_, record.bytes());
  out_.print("{}{} [{:#x}]: ", dumped_moment(record, metadata.events), place, record.size());
  if (record.type() != perfdata::RecordType::sample || !has_event_layout(record, metadata.events)) {
    return out_.write(describe_record(record, metadata));
  }
  if (register_names_.empty()) register_names_ = register_names(metadata.features);
  dump_sample(out_, record, layout_of(record, metadata.events), register_names_);
}

}  // namespace sonde::text
