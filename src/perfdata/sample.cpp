#include "perfdata/sample.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::perfdata {
namespace {

namespace field = sample_field;

constexpr uint64_t fixed_fields = field::identifier | field::ip | field::tid | field::time | field::addr | field::id |
                                  field::stream_id | field::cpu | field::period;
constexpr uint64_t trailer_fields =
    field::tid | field::time | field::id | field::stream_id | field::cpu | field::identifier;

size_t size_of_words(uint64_t present) { return 8 * static_cast<size_t>(std::popcount(present)); }

// Walks over fields whose size has been checked.
struct FixedFields {
  const std::byte* at;
  uint64_t present;

  template <typename T>
  void take(uint64_t bit, T& value) {
    if (!(present & bit)) return;
    value = load<T>(at);
    at += 8;
  }
  void take_task(Origin& origin) {
    if (present & field::tid) origin.tid = load<int32_t>(at + 4);
    take(field::tid, origin.pid);
  }
};

void decode_registers(ByteReader& reader, uint64_t mask, Registers& registers) {
  registers.abi = reader.read<uint64_t>();
  registers.mask = registers.abi == Registers::none ? 0 : mask;
  registers.values = Packed<uint64_t>(reader.take(size_of_words(registers.mask)));
}

void decode_branches(ByteReader& reader, uint64_t kinds, Sample& sample) {
  const auto count = reader.read<uint64_t>();
  if (kinds & branch_kind::hw_index) sample.branch_hw_index = reader.read<uint64_t>();
  sample.branches = Packed<Branch>(reader.take_array(count, sizeof(Branch)));
  if (kinds & branch_kind::counters) sample.branch_counters = Packed<uint64_t>(reader.take_array(count, 8));
}

ByteSpan decode_user_stack(ByteReader& reader) {
  const ByteSpan reserved = reader.take(reader.read<uint64_t>());
  if (reserved.empty()) return {};
  return reserved.first(std::min<uint64_t>(reader.read<uint64_t>(), reserved.size()));
}

void decode_later_fields(ByteReader& reader, const Attr& attr, Sample& sample) {
  const auto word = [&](uint64_t bit, uint64_t& value) {
    if (attr.samples(bit)) value = reader.read<uint64_t>();
  };
  if (attr.samples(field::raw)) sample.raw = reader.take(reader.read<uint32_t>());
  if (attr.samples(field::branch_stack)) decode_branches(reader, attr.branch_sample_type, sample);
  if (attr.samples(field::regs_user)) decode_registers(reader, attr.sample_regs_user, sample.user_registers);
  if (attr.samples(field::stack_user)) sample.user_stack = decode_user_stack(reader);
  word(field::weight | field::weight_struct, sample.weight);
  if (attr.samples(field::weight_struct)) {
    sample.weight2 = sample.weight >> 32;
    sample.weight3 = sample.weight >> 48;
    sample.weight &= UINT32_MAX;
  }
  word(field::data_src, sample.data_src);
  word(field::transaction, sample.transaction);
  if (attr.samples(field::regs_intr)) decode_registers(reader, attr.sample_regs_intr, sample.interrupt_registers);
  word(field::phys_addr, sample.phys_addr);
  word(field::cgroup, sample.cgroup);
  word(field::data_page_size, sample.data_page_size);
  word(field::code_page_size, sample.code_page_size);
  if (attr.samples(field::aux)) sample.aux = reader.take(reader.read<uint64_t>());
}

class FieldWriter : public ByteWriter {
 public:
  FieldWriter(Bytes& out, uint64_t present) : ByteWriter(out), present_(present) {}

  bool has(uint64_t bit) const { return (present_ & bit) != 0; }
  void word(uint64_t bit, uint64_t value) {
    if (has(bit)) write<uint64_t>(value);
  }
  void pair(uint64_t bit, uint32_t first, uint32_t second) {
    if (has(bit)) write<std::array<uint32_t, 2>>({first, second});
  }
  // The size, the bytes and their padding, which the size covers.
  template <typename Size>
  void sized(ByteSpan bytes) {
    const size_t padded = align_up(sizeof(Size) + bytes.size(), 8) - sizeof(Size);
    write<Size>(padded);
    append(bytes);
    append_zeros(padded - bytes.size());
  }
  void registers(uint64_t bit, const Registers& values) {
    word(bit, values.abi);
    if (has(bit) && values.abi != Registers::none) append(values.values.bytes());
  }
  void branches(uint64_t kinds, const Sample& sample) {
    write<uint64_t>(sample.branches.size());
    if (kinds & branch_kind::hw_index) write<uint64_t>(sample.branch_hw_index);
    append(sample.branches.bytes());
    if (kinds & branch_kind::counters) append(sample.branch_counters.bytes());
  }

 private:
  uint64_t present_;
};

}  // namespace

// A lone counter is: value, times, id, lost. A group is: count, times, and then value, id and lost for each.
std::optional<Counters> Counters::decode(ByteSpan bytes, uint64_t read_format) {
  const bool is_group = read_format & read_field::group;
  ByteReader reader(bytes);
  Counters counters;
  counters.format_ = read_format;
  counters.count_ = is_group ? reader.read<uint64_t>() : 1;
  reader.take(size_of_words(read_format & (read_field::time_enabled | read_field::time_running)));
  reader.take_array(counters.count_, 8 + size_of_words(read_format & (read_field::id | read_field::lost)));
  if (!reader.ok()) return std::nullopt;
  counters.words_ = Packed<uint64_t>(bytes.first(bytes.size() - reader.remaining()));
  return counters;
}

size_t Counters::value_offset(size_t index) const {
  if (!(format_ & read_field::group)) return 0;
  const size_t each = 8 + size_of_words(format_ & (read_field::id | read_field::lost));
  return bytes().size() - (count_ - index) * each;
}

Counter Counters::operator[](size_t index) const {
  size_t word = value_offset(index) / 8;
  Counter counter{.value = words_[word++]};
  if (!(format_ & read_field::group))
    word += std::popcount(format_ & (read_field::time_enabled | read_field::time_running));
  if (format_ & read_field::id) counter.id = words_[word++];
  if (format_ & read_field::lost) counter.lost = words_[word];
  return counter;
}

uint64_t Counters::time_enabled() const { return format_ & read_field::time_enabled ? words_[1] : 0; }

uint64_t Counters::time_running() const {
  return format_ & read_field::time_running ? words_[format_ & read_field::time_enabled ? 2 : 1] : 0;
}

SampleLayout::SampleLayout(const Attr& attr) : attr_(attr) {
  const auto size_of = [&](uint64_t fields) { return size_of_words(attr.sample_type & fields); };
  constexpr size_t header = sizeof(RecordHeader);
  fixed_size_ = size_of(fixed_fields);
  if (attr.sample_id_all) trailer_size_ = size_of(trailer_fields);
  if (attr.samples(field::time)) time_offset_ = header + size_of(field::identifier | field::ip | field::tid);
  if (attr.samples(field::identifier)) {
    id_offset_ = header;
    id_offset_from_end_ = 8;
  } else if (attr.samples(field::id)) {
    id_offset_ = header + size_of(field::ip | field::tid | field::time | field::addr);
    id_offset_from_end_ = 8 + size_of(field::stream_id | field::cpu);
  }
  if (!attr.sample_id_all) id_offset_from_end_ = 0;
}

bool SampleLayout::decode(Record record, Sample& sample) const {
  const ByteSpan body = record.body();
  if (body.size() < fixed_size_) return false;
  sample.misc = record.misc();
  sample.period = attr_.sample_period;
  FixedFields fixed{body.data(), attr_.sample_type};
  fixed.take(field::identifier, sample.id);
  fixed.take(field::ip, sample.ip);
  fixed.take_task(sample);
  fixed.take(field::time, sample.time);
  fixed.take(field::addr, sample.addr);
  fixed.take(field::id, sample.id);
  fixed.take(field::stream_id, sample.stream_id);
  fixed.take(field::cpu, sample.cpu);
  fixed.take(field::period, sample.period);

  ByteReader reader(body.subspan(fixed_size_));
  if (attr_.samples(field::read)) {
    const auto counters = Counters::decode(reader.rest(), attr_.read_format);
    if (!counters) return false;
    sample.counters = *counters;
    reader.take(counters->bytes().size());
  }
  if (attr_.samples(field::callchain))
    sample.callchain = Packed<uint64_t>(reader.take_array(reader.read<uint64_t>(), 8));
  if (attr_.samples(~(fixed_fields | field::read | field::callchain))) decode_later_fields(reader, attr_, sample);
  return reader.ok();
}

bool SampleLayout::encode(const Sample& sample, Bytes& out) const {
  const size_t start = out.size();
  FieldWriter writer(out, attr_.sample_type);
  writer.append_zeros(sizeof(RecordHeader));
  writer.word(field::identifier, sample.id);
  writer.word(field::ip, sample.ip);
  writer.pair(field::tid, sample.pid, sample.tid);
  writer.word(field::time, sample.time);
  writer.word(field::addr, sample.addr);
  writer.word(field::id, sample.id);
  writer.word(field::stream_id, sample.stream_id);
  writer.pair(field::cpu, sample.cpu, 0);
  writer.word(field::period, sample.period);
  if (writer.has(field::read)) writer.append(sample.counters.bytes());
  writer.word(field::callchain, sample.callchain.size());
  if (writer.has(field::callchain)) writer.append(sample.callchain.bytes());
  if (writer.has(field::raw)) writer.sized<uint32_t>(sample.raw);
  if (writer.has(field::branch_stack)) writer.branches(attr_.branch_sample_type, sample);
  writer.registers(field::regs_user, sample.user_registers);
  if (writer.has(field::stack_user)) writer.sized<uint64_t>(sample.user_stack);
  if (!sample.user_stack.empty()) writer.word(field::stack_user, sample.user_stack.size());
  writer.word(field::weight, sample.weight);
  writer.word(field::weight_struct,
              (sample.weight & UINT32_MAX) | uint64_t{sample.weight2} << 32 | uint64_t{sample.weight3} << 48);
  writer.word(field::data_src, sample.data_src);
  writer.word(field::transaction, sample.transaction);
  writer.registers(field::regs_intr, sample.interrupt_registers);
  writer.word(field::phys_addr, sample.phys_addr);
  writer.word(field::cgroup, sample.cgroup);
  writer.word(field::data_page_size, sample.data_page_size);
  writer.word(field::code_page_size, sample.code_page_size);
  if (writer.has(field::aux)) writer.sized<uint64_t>(sample.aux);

  const size_t size = out.size() - start;
  if (size > max_record_size) {
    out.resize(start);
    return false;
  }
  writer.patch<RecordHeader>(start, {RecordType::sample, sample.misc, static_cast<uint16_t>(size)});
  return true;
}

Origin SampleLayout::origin_of(Record record) const {
  if (record.type() == RecordType::sample) {
    Sample sample;
    decode(record, sample);
    return static_cast<const Origin&>(sample);
  }
  Origin origin;
  if (trailer_size_ == 0 || record.body().size() < trailer_size_) return origin;
  FixedFields trailer{record.body().last(trailer_size_).data(), attr_.sample_type};
  trailer.take_task(origin);
  trailer.take(field::time, origin.time);
  trailer.take(field::id, origin.id);
  trailer.take(field::stream_id, origin.stream_id);
  trailer.take(field::cpu, origin.cpu);
  trailer.take(field::identifier, origin.id);
  return origin;
}

void SampleLayout::encode_trailer(const Origin& origin, Bytes& out) const {
  FieldWriter writer(out, attr_.sample_id_all ? attr_.sample_type : 0);
  writer.pair(field::tid, origin.pid, origin.tid);
  writer.word(field::time, origin.time);
  writer.word(field::id, origin.id);
  writer.word(field::stream_id, origin.stream_id);
  writer.pair(field::cpu, origin.cpu, 0);
  writer.word(field::identifier, origin.id);
}

}  // namespace sonde::perfdata
