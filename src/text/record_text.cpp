#include "text/record_text.h"

#include <sys/mman.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "perfdata/side_band.h"
#include "text/attr_text.h"
#include "text/header_text.h"

namespace sonde::text {
namespace {

using perfdata::RecordType;

// As printf's %#x, which gives 0 no prefix.
std::string c_hex(uint64_t value) { return value == 0 ? "0" : fmt::format("{:#x}", value); }

// What follows the name of a record's type, for those that perfdata decodes.
struct SideBandText {
  std::string_view event_name;
  uint64_t read_format = 0;
  uint64_t trailer_id = 0;

  std::string operator()(const perfdata::MmapRecord& mmap) const {
    const std::string range = fmt::format(" {}/{}: [{}({}) @ {}", mmap.pid, mmap.tid, c_hex(mmap.start),
                                          c_hex(mmap.length), c_hex(mmap.file_offset));
    if (!mmap.has_details) return fmt::format("{}]: {} {}\n", range, mmap.is_data ? 'r' : 'x', printable(mmap.path));
    const std::string file = mmap.build_id.empty() ? fmt::format("{:02x}:{:02x} {} {}", mmap.device_major,
                                                                 mmap.device_minor, mmap.inode, mmap.inode_generation)
                                                   : fmt::format("<{}>", mmap.build_id.hex());
    const auto may = [&](uint32_t access, char letter) { return mmap.protection & access ? letter : '-'; };
    return fmt::format("{} {}]: {}{}{}{} {}\n", range, file, may(PROT_READ, 'r'), may(PROT_WRITE, 'w'),
                       may(PROT_EXEC, 'x'), mmap.flags & MAP_SHARED ? 's' : 'p', printable(mmap.path));
  }
  std::string operator()(const perfdata::CommRecord& comm) const {
    return fmt::format("{}: {}:{}/{}\n", comm.is_exec ? " exec" : "", printable(comm.name), comm.pid, comm.tid);
  }
  std::string operator()(const perfdata::TaskRecord& task) const {
    return fmt::format("({}:{}):({}:{})\n", task.pid, task.tid, task.parent_pid, task.parent_tid);
  }
  std::string operator()(const perfdata::LostRecord& lost) const {
    if (lost.samples_only) return fmt::format(": id:{}: lost samples :{}\n", trailer_id, lost.count);
    return fmt::format(": id:{}: lost:{}\n", lost.id, lost.count);
  }
  std::string operator()(const perfdata::SwitchRecord& change) const {
    const char* direction = !change.is_out ? "IN" : change.is_preempted ? "OUT preempt" : "OUT";
    if (!change.is_cpu_wide) return fmt::format(" {:11}\n", direction);
    return fmt::format(" {:11}  {} pid/tid: {:5}/{:<5}\n", direction, change.is_out ? "next" : "prev", change.other_pid,
                       change.other_tid);
  }
  std::string operator()(const perfdata::KsymbolRecord& symbol) const {
    return fmt::format(" addr {:x} len {} type {} flags 0x{:d} name {}\n", symbol.address, symbol.length, symbol.kind,
                       symbol.is_removal, printable(symbol.name));
  }
  std::string operator()(const perfdata::CgroupRecord& cgroup) const {
    return fmt::format(" cgroup: {} {}\n", cgroup.id, printable(cgroup.path));
  }
  std::string operator()(const perfdata::NamespacesRecord& spaces) const {
    static constexpr const char* kinds[] = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup", "UNKNOWN"};
    std::string text = fmt::format(" {}/{} - nr_namespaces: {}\n\t\t[", spaces.pid, spaces.tid, spaces.links.size());
    for (size_t i = 0; i < spaces.links.size(); ++i) {
      text += i == 0 ? "" : i % 4 == 0 ? ", \n\t\t " : ", ";
      text += fmt::format("{}/{}: {}/{}", i, kinds[std::min(i, std::size(kinds) - 1)], spaces.links[i].device,
                          c_hex(spaces.links[i].inode));
    }
    return text + "]\n";
  }
  std::string operator()(const perfdata::ReadRecord& read) const {
    const perfdata::Counter counter = read.counters.size() > 0 ? read.counters[0] : perfdata::Counter{};
    std::string text = fmt::format(": {} {} {} {}\n", read.pid, read.tid, printable(event_name), counter.value);
    const auto add = [&](uint64_t field, std::string_view label, uint64_t value) {
      if (read_format & field) text += fmt::format("... {:12} : {}\n", label, value);
    };
    add(perfdata::read_field::time_enabled, "time enabled", read.counters.time_enabled());
    add(perfdata::read_field::time_running, "time running", read.counters.time_running());
    add(perfdata::read_field::id, "id", counter.id);
    add(perfdata::read_field::lost, "lost", counter.lost);
    return text;
  }
  std::string operator()(const perfdata::DeferredChainRecord& chain) const {
    std::string text = fmt::format(": cookie {:#x}\n... FP chain: nr:{}\n", chain.cookie, chain.callchain.size());
    for (size_t i = 0; i < chain.callchain.size(); ++i)
      text += fmt::format("..... {:2}: {:016x}\n", i, chain.callchain[i]);
    return text;
  }
};

// The elements of a braced list are evaluated in order, which the arguments of a call are not.
template <typename... Fields>
std::string format_fields(ByteReader& body, fmt::format_string<const Fields&...> format) {
  const std::tuple<Fields...> fields{body.read<Fields>()...};
  return std::apply([&](const Fields&... values) { return fmt::format(format, values...); }, fields);
}

std::string describe_aux(ByteReader body) {
  const auto offset = body.read<uint64_t>(), size = body.read<uint64_t>(), flags = body.read<uint64_t>();
  return fmt::format(" offset: {} size: {} flags: {} [{}{}{}{}]\n", c_hex(offset), c_hex(size), c_hex(flags),
                     flags & 1 ? "T" : "", flags & 2 ? "O" : "", flags & 4 ? "P" : "", flags & 8 ? "C" : "");
}

std::string describe_auxtrace(ByteReader body) {
  const auto size = body.read<uint64_t>(), offset = body.read<uint64_t>(), reference = body.read<uint64_t>();
  return fmt::format(" size: {}  offset: {}  ref: {}", c_hex(size), c_hex(offset), c_hex(reference)) +
         format_fields<uint32_t, int32_t, int32_t>(body, "  idx: {}  tid: {}  cpu: {}\n");
}

std::string describe_text_poke(ByteReader body) {
  const auto address = body.read<uint64_t>();
  const auto old_size = body.read<uint16_t>(), new_size = body.read<uint16_t>();
  const ByteSpan old_bytes = body.take(old_size), new_bytes = body.take(new_size);
  return fmt::format(" {:x} old len {} new len {}\n{:12}Old bytes: {}\n{:12}New bytes: {}\n", address, old_size,
                     new_size, "", hex_bytes(old_bytes), "", hex_bytes(new_bytes));
}

std::string describe_id_index(ByteReader body) {
  auto count = body.read<uint64_t>();
  std::string text = fmt::format(" nr: {}\n", count);
  for (; count > 0 && body.remaining() > 0; --count) {
    text += format_fields<uint64_t, uint64_t, int64_t, int64_t>(body, " ... id: {}  idx: {}  cpu: {}  tid: {}\n");
  }
  return text;
}

std::string describe_thread_map(ByteReader body) {
  const auto count = body.read<uint64_t>();
  std::vector<int64_t> threads;
  while (threads.size() < count && body.remaining() > 0) {
    threads.push_back(body.read<int64_t>());
    body.take(16);  // Its name.
  }
  return fmt::format(" nr: {} thread{}: {}\n", count, count > 1 ? "s" : "", fmt::join(threads, ", "));
}

std::string read_cpu_map(ByteReader body) {
  enum : uint16_t { list, mask, range };
  const auto form = body.read<uint16_t>(), count = body.read<uint16_t>();
  std::vector<int> cpus;
  if (form == list) {
    while (cpus.size() < count && body.remaining() > 0) cpus.push_back(body.read<int16_t>());
  } else if (form == mask) {
    const auto word_size = body.read<uint16_t>();
    if (word_size == 8) body.take(4);
    const ByteSpan bits = body.take_array(count, word_size);
    for (size_t cpu = 0; cpu < 8 * bits.size(); ++cpu) {
      if (std::to_integer<int>(bits[cpu / 8] >> cpu % 8) & 1) cpus.push_back(cpu);
    }
  } else if (form == range) {
    const int first = body.read<uint16_t>(), last = body.read<uint16_t>();
    if (count & 0xff) cpus.push_back(-1);
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return format_cpu_list(cpus);
}

std::string describe_event_update(ByteReader body) {
  enum : uint64_t { unit, scale, name, cpus };
  const auto kind = body.read<uint64_t>();
  const std::string text = fmt::format("\n... id:    {}\n", body.read<uint64_t>());
  if (kind == scale) return text + fmt::format("... scale: {:f}\n", std::bit_cast<double>(body.read<uint64_t>()));
  if (kind == cpus) return text + fmt::format("... {}\n", read_cpu_map(body));
  return text + fmt::format("... {}:  {}\n", kind == unit ? "unit" : "name", printable(text_until_nul(body.rest())));
}

std::string describe_time_conversion(ByteReader body) {
  std::string text = format_fields<uint64_t, uint64_t, uint64_t>(
      body, "\n... Time Shift      {}\n... Time Multiplier {}\n... Time Zero       {}\n");
  if (body.remaining() == 0) return text;
  return text +
         format_fields<uint64_t, uint64_t, uint8_t, uint8_t>(
             body,
             "... Time Cycles     {}\n... Time Mask       {:x}\n... Cap Time Zero   {}\n... Cap Time Short  {}\n");
}

std::string describe_feature_record(ByteReader body, perfdata::Features features) {
  const auto feature = static_cast<perfdata::Feature>(body.read<uint64_t>());
  features.set(feature, Bytes(body.rest().begin(), body.rest().end()));
  Output lines;
  print_feature(lines, features, feature, true);
  return lines.text().empty() ? "\n" : ", " + lines.text();
}

std::string describe_body(perfdata::Record record, const perfdata::Metadata& metadata) {
  ByteReader body(record.body());
  switch (record.type()) {
    case RecordType::aux:
      return describe_aux(body);
    case RecordType::itrace_start:
      return format_fields<uint32_t, uint32_t>(body, " pid: {} tid: {}\n");
    case RecordType::bpf_event:
      return format_fields<uint16_t, uint16_t, uint32_t>(body, " type {}, flags {}, id {}\n");
    case RecordType::text_poke:
      return describe_text_poke(body);
    case RecordType::aux_output_hw_id:
      return format_fields<uint64_t>(body, " hw_id: {:#x}\n");
    case RecordType::attr:
      return ", " + describe_attr({perfdata::decode_attr(body.rest(), ByteOrder::native)}, {}, " = ") + "\n";
    case RecordType::id_index:
      return describe_id_index(body);
    case RecordType::auxtrace_info:
      return format_fields<uint32_t>(body, " type: {}\n");
    case RecordType::auxtrace:
      return describe_auxtrace(body);
    case RecordType::thread_map:
      return describe_thread_map(body);
    case RecordType::cpu_map:
      return ": " + read_cpu_map(body) + "\n";
    case RecordType::event_update:
      return describe_event_update(body);
    case RecordType::time_conv:
      return describe_time_conversion(body);
    case RecordType::feature:
      return describe_feature_record(body, metadata.features);
    default:
      break;
  }
  if (!is_from_kernel(record.type()) || metadata.events.size() == 0) return "\n";
  const perfdata::SampleLayout& layout = layout_of(record, metadata.events);
  const uint32_t event = metadata.events.index_of(record);
  const SideBandText text{event < metadata.events.size() ? metadata.events[event].name : std::string_view(),
                          layout.attr().read_format, layout.origin_of(record).id};
  const auto decoded = decode_side_band(record, layout);
  return decoded ? std::visit(text, *decoded) : "\n";
}

}  // namespace

const perfdata::SampleLayout& layout_of(perfdata::Record record, const perfdata::EventTable& events) {
  const uint32_t event = events.index_of(record);
  return events.layout(event < events.size() ? event : 0);
}

std::string describe_record(perfdata::Record record, const perfdata::Metadata& metadata) {
  const std::string_view name = record_type_name(record.type());
  return fmt::format("PERF_RECORD_{}{}", name.empty() ? "UNKNOWN" : name, describe_body(record, metadata));
}

std::string hex_bytes(ByteSpan bytes) {
  return fmt::format("{:02x}", fmt::join(std::span(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()), " "));
}

}  // namespace sonde::text
