#include "perfdata/side_band.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::perfdata {
namespace {

template <typename... Fields>
void read_fields(ByteReader& reader, Fields&... fields) {
  ((fields = reader.read<Fields>()), ...);
}

template <typename... Fields>
void write_fields(ByteWriter& writer, Fields... fields) {
  (writer.write<Fields>(fields), ...);
}

MmapRecord decode_mmap(Record record, ByteReader& reader) {
  MmapRecord mmap{.cpu_mode = record.cpu_mode(),
                  .is_data = (record.misc() & misc_flag::mmap_data) != 0,
                  .has_details = record.type() == RecordType::mmap2};
  read_fields(reader, mmap.pid, mmap.tid, mmap.start, mmap.length, mmap.file_offset);
  if (mmap.has_details && (record.misc() & misc_flag::mmap_build_id)) {
    const auto size = reader.read<uint8_t>();
    reader.take(3);
    const ByteSpan id = reader.take(BuildId::max_size);
    mmap.build_id = BuildId(id.first(std::min<size_t>(size, id.size())));
  } else if (mmap.has_details) {
    read_fields(reader, mmap.device_major, mmap.device_minor, mmap.inode, mmap.inode_generation);
  }
  if (mmap.has_details) read_fields(reader, mmap.protection, mmap.flags);
  mmap.path = text_until_nul(reader.rest());
  return mmap;
}

std::optional<SideBand> decode_body(Record record, const Attr& attr, ByteReader& reader) {
  const RecordType type = record.type();
  const auto flag = [&](uint16_t bit) { return (record.misc() & bit) != 0; };
  switch (type) {
    case RecordType::mmap:
    case RecordType::mmap2:
      return decode_mmap(record, reader);
    case RecordType::comm:
      return CommRecord{reader.read<int32_t>(), reader.read<int32_t>(), text_until_nul(reader.rest()),
                        flag(misc_flag::comm_exec)};
    case RecordType::fork:
    case RecordType::exit: {
      TaskRecord task{.is_exit = type == RecordType::exit, .already_ran = flag(misc_flag::fork_exec)};
      read_fields(reader, task.pid, task.parent_pid, task.tid, task.parent_tid, task.time);
      return task;
    }
    case RecordType::lost:
      return LostRecord{false, reader.read<uint64_t>(), reader.read<uint64_t>()};
    case RecordType::lost_samples:
      return LostRecord{true, 0, reader.read<uint64_t>()};
    case RecordType::context_switch:
    case RecordType::switch_cpu_wide: {
      SwitchRecord change{flag(misc_flag::switch_out), flag(misc_flag::switch_out_preempt),
                          type == RecordType::switch_cpu_wide};
      if (change.is_cpu_wide) read_fields(reader, change.other_pid, change.other_tid);
      return change;
    }
    case RecordType::ksymbol:
      return KsymbolRecord{reader.read<uint64_t>(), reader.read<uint32_t>(), reader.read<uint16_t>(),
                           (reader.read<uint16_t>() & 1) != 0, text_until_nul(reader.rest())};
    case RecordType::cgroup:
      return CgroupRecord{reader.read<uint64_t>(), text_until_nul(reader.rest())};
    case RecordType::namespaces:
      return NamespacesRecord{reader.read<int32_t>(), reader.read<int32_t>(),
                              Packed<NamespacesRecord::Link>(reader.take_array(reader.read<uint64_t>(), 16))};
    case RecordType::read: {
      ReadRecord read{reader.read<int32_t>(), reader.read<int32_t>()};
      const auto counters = Counters::decode(reader.rest(), attr.read_format);
      if (!counters) return std::nullopt;
      read.counters = *counters;
      return read;
    }
    case RecordType::callchain_deferred:
      return DeferredChainRecord{reader.read<uint64_t>(),
                                 Packed<uint64_t>(reader.take_array(reader.read<uint64_t>(), 8))};
    default:
      return std::nullopt;
  }
}

// Each call writes a body and returns the header that goes with it, less the size.
struct BodyEncoder {
  ByteWriter& writer;

  static uint16_t bit_if(bool set, uint16_t bit) { return set ? bit : 0; }

  RecordHeader operator()(const MmapRecord& mmap) const {
    const bool has_id = mmap.has_details && !mmap.build_id.empty();
    write_fields(writer, mmap.pid, mmap.tid, mmap.start, mmap.length, mmap.file_offset);
    if (has_id) {
      writer.write<std::array<uint8_t, 4>>({static_cast<uint8_t>(mmap.build_id.bytes().size())});
      writer.append(mmap.build_id.bytes());
      writer.append_zeros(BuildId::max_size - mmap.build_id.bytes().size());
    } else if (mmap.has_details) {
      write_fields(writer, mmap.device_major, mmap.device_minor, mmap.inode, mmap.inode_generation);
    }
    if (mmap.has_details) write_fields(writer, mmap.protection, mmap.flags);
    writer.write_padded_string(mmap.path, 8);
    const uint16_t misc = static_cast<uint16_t>(mmap.cpu_mode) | bit_if(mmap.is_data, misc_flag::mmap_data) |
                          bit_if(has_id, misc_flag::mmap_build_id);
    return {mmap.has_details ? RecordType::mmap2 : RecordType::mmap, misc};
  }
  RecordHeader operator()(const CommRecord& comm) const {
    write_fields(writer, comm.pid, comm.tid);
    writer.write_padded_string(comm.name, 8);
    return {RecordType::comm, bit_if(comm.is_exec, misc_flag::comm_exec)};
  }
  RecordHeader operator()(const TaskRecord& task) const {
    write_fields(writer, task.pid, task.parent_pid, task.tid, task.parent_tid, task.time);
    return {task.is_exit ? RecordType::exit : RecordType::fork, bit_if(task.already_ran, misc_flag::fork_exec)};
  }
  RecordHeader operator()(const LostRecord& lost) const {
    if (!lost.samples_only) write_fields(writer, lost.id);
    write_fields(writer, lost.count);
    return {lost.samples_only ? RecordType::lost_samples : RecordType::lost};
  }
  RecordHeader operator()(const SwitchRecord& change) const {
    if (change.is_cpu_wide) write_fields(writer, change.other_pid, change.other_tid);
    const uint16_t misc =
        bit_if(change.is_out, misc_flag::switch_out) | bit_if(change.is_preempted, misc_flag::switch_out_preempt);
    return {change.is_cpu_wide ? RecordType::switch_cpu_wide : RecordType::context_switch, misc};
  }
  RecordHeader operator()(const KsymbolRecord& symbol) const {
    write_fields(writer, symbol.address, symbol.length, symbol.kind, uint16_t{symbol.is_removal});
    writer.write_padded_string(symbol.name, 8);
    return {RecordType::ksymbol};
  }
  RecordHeader operator()(const CgroupRecord& cgroup) const {
    write_fields(writer, cgroup.id);
    writer.write_padded_string(cgroup.path, 8);
    return {RecordType::cgroup};
  }
  RecordHeader operator()(const NamespacesRecord& namespaces) const {
    write_fields(writer, namespaces.pid, namespaces.tid, uint64_t{namespaces.links.size()});
    writer.append(namespaces.links.bytes());
    return {RecordType::namespaces};
  }
  RecordHeader operator()(const ReadRecord& read) const {
    write_fields(writer, read.pid, read.tid);
    writer.append(read.counters.bytes());
    return {RecordType::read};
  }
  RecordHeader operator()(const DeferredChainRecord& chain) const {
    write_fields(writer, chain.cookie, uint64_t{chain.callchain.size()});
    writer.append(chain.callchain.bytes());
    return {RecordType::callchain_deferred, static_cast<uint16_t>(CpuMode::user)};
  }
};

}  // namespace

std::optional<SideBand> decode_side_band(Record record, const SampleLayout& layout) {
  // The trailer is left in: old recorders made up records without one, and every string has its NUL.
  ByteReader reader(record.body());
  std::optional<SideBand> decoded = decode_body(record, layout.attr(), reader);
  if (!reader.ok()) return std::nullopt;
  return decoded;
}

void encode_side_band(const SideBand& record, const Origin& origin, const SampleLayout& layout, Bytes& out) {
  const size_t start = out.size();
  ByteWriter writer(out);
  writer.append_zeros(sizeof(RecordHeader));
  RecordHeader header = std::visit(BodyEncoder{writer}, record);
  layout.encode_trailer(origin, out);
  header.size = out.size() - start;
  writer.patch<RecordHeader>(start, header);
}

void encode_record(RecordType type, uint16_t misc, ByteSpan body, Bytes& out) {
  const size_t padded = align_up(body.size(), 8);
  ByteWriter writer(out);
  writer.write<RecordHeader>({type, misc, static_cast<uint16_t>(sizeof(RecordHeader) + padded)});
  writer.append(body);
  writer.append_zeros(padded - body.size());
}

}  // namespace sonde::perfdata
