#include "perfdata/reading/byte_swap.h"

namespace sonde::perfdata {
namespace {

// Converts fields one after the other, and stops at the end of the bytes.
class Swapper {
 public:
  explicit Swapper(std::span<std::byte> bytes) : rest_(bytes) {}

  std::span<std::byte> skip(uint64_t size) {
    const std::span<std::byte> taken = rest_.first(std::min(size, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  template <typename T>
  T field() {
    const std::span<std::byte> bytes = skip(sizeof(T));
    if (bytes.size() < sizeof(T)) return 0;
    std::ranges::reverse(bytes);
    return load<T>(bytes.data());
  }
  // Each digit is the width of a field.
  void fields(std::string_view widths) {
    for (const char width : widths) std::ranges::reverse(skip(width - '0'));
  }
  void words(uint64_t count) {
    for (; count > 0 && !rest_.empty(); --count) field<uint64_t>();
  }
  bool at_end() const { return rest_.empty(); }

 private:
  std::span<std::byte> rest_;
};

void swap_counters(Swapper& in, uint64_t format) {
  const uint64_t count = format & read_field::group ? in.field<uint64_t>() : 1;
  in.words(std::popcount(format & (read_field::time_enabled | read_field::time_running)));
  in.words(count * (1 + std::popcount(format & (read_field::id | read_field::lost))));
}

// Bit fields are packed from the other end of the word.
void swap_branch_flags(Swapper& in) {
  const std::span<std::byte> bytes = in.skip(8);
  if (bytes.size() < 8) return;
  const uint64_t foreign = swap_bytes(load<uint64_t>(bytes.data()));
  uint64_t flags = 0;
  int position = 0;
  for (const int width : {1, 1, 1, 1, 16, 4, 2, 4, 3}) {
    flags |= (foreign >> (64 - position - width) & ((1ULL << width) - 1)) << position;
    position += width;
  }
  store_at(bytes.data(), flags);
}

void swap_branches(Swapper& in, uint64_t kinds) {
  const auto count = in.field<uint64_t>();
  if (kinds & branch_kind::hw_index) in.words(1);
  for (uint64_t i = 0; i < count && !in.at_end(); ++i) {
    in.words(2);
    swap_branch_flags(in);
  }
  if (kinds & branch_kind::counters) in.words(count);
}

void swap_sample(Swapper& in, const Attr& attr) {
  namespace has = sample_field;
  const auto words = [&](uint64_t bits) { in.words(std::popcount(attr.sample_type & bits)); };
  const auto registers = [&](uint64_t bit, uint64_t mask) {
    if (attr.samples(bit) && in.field<uint64_t>() != Registers::none) in.words(std::popcount(mask));
  };
  words(has::identifier | has::ip);
  if (attr.samples(has::tid)) in.fields("44");
  words(has::time | has::addr | has::id | has::stream_id);
  if (attr.samples(has::cpu)) in.fields("44");
  words(has::period);
  if (attr.samples(has::read)) swap_counters(in, attr.read_format);
  if (attr.samples(has::callchain)) in.words(in.field<uint64_t>());
  if (attr.samples(has::raw)) in.skip(in.field<uint32_t>());  // The tracing data gives its byte order.
  if (attr.samples(has::branch_stack)) swap_branches(in, attr.branch_sample_type);
  registers(has::regs_user, attr.sample_regs_user);
  if (attr.samples(has::stack_user) && !in.skip(in.field<uint64_t>()).empty()) in.words(1);
  words(has::weight | has::weight_struct | has::data_src | has::transaction);
  registers(has::regs_intr, attr.sample_regs_intr);
  words(has::phys_addr | has::cgroup | has::data_page_size | has::code_page_size | has::aux);
}

void swap_trailer(Swapper in, const Attr& attr) {
  namespace has = sample_field;
  if (attr.samples(has::tid)) in.fields("44");
  in.words(std::popcount(attr.sample_type & (has::time | has::id | has::stream_id)));
  if (attr.samples(has::cpu)) in.fields("44");
  if (attr.samples(has::identifier)) in.words(1);
}

// The widths of the leading fields. A final '*' means that 64-bit words fill the rest; otherwise it is text or bytes.
std::string_view field_widths(Record record) {
  using enum RecordType;
  switch (record.type()) {
    case mmap:
      return "44888";
    case mmap2:
      return record.misc() & misc_flag::mmap_build_id ? "4488811111111111111111111111144" : "44888448844";
    case comm:
    case itrace_start:
    case switch_cpu_wide:
      return "44";
    case fork:
    case exit:
      return "44448";
    case read:
    case namespaces:
    case auxtrace_info:
      return "44*";
    case lost:
    case lost_samples:
    case throttle:
    case unthrottle:
    case aux:
    case aux_output_hw_id:
    case callchain_deferred:
    case id_index:
    case stat_config:
    case stat_round:
      return "*";
    case ksymbol:
      return "8422";
    case bpf_event:
      return "224";
    case text_poke:
      return "822";
    case cgroup:
    case event_type:
    case feature:
    case compressed2:
      return "8";
    case tracing_data:
      return "4";
    case auxtrace:
      return "8884444";
    case stat:
      return "844*";
    case thread_map:
    case event_update:
      return "88";
    case time_conv:
      return "88888";
    default:
      return "";
  }
}

const SampleLayout* layout_of_foreign(std::span<std::byte> bytes, const EventTable& events) {
  if (events.size() == 0) return nullptr;
  const Record record(bytes.data());
  const SampleLayout& first = events.layout(0);
  const bool is_sample = record.type() == RecordType::sample;
  const size_t distance = is_sample ? first.id_offset() : first.id_offset_from_end();
  if (distance == 0 || distance + 8 > bytes.size()) return &first;
  const uint32_t index =
      events.index_of_id(swap_bytes(load<uint64_t>(bytes.data() + (is_sample ? distance : bytes.size() - distance))));
  return index == EventTable::unknown ? &first : &events.layout(index);
}

}  // namespace

void swap_record(std::span<std::byte> bytes, const EventTable& events) {
  Swapper(bytes).fields("422");
  const Record record(bytes.data());
  std::span<std::byte> body = bytes.subspan(sizeof(RecordHeader));
  if (const SampleLayout* layout = is_from_kernel(record.type()) ? layout_of_foreign(bytes, events) : nullptr) {
    if (record.type() == RecordType::sample) {
      Swapper in(body);
      return swap_sample(in, layout->attr());
    }
    if (const size_t size = layout->trailer_size(); size > 0 && size <= body.size()) {
      swap_trailer(Swapper(body.last(size)), layout->attr());
      body = body.first(body.size() - size);
    }
  }
  Swapper in(body);
  const std::string_view widths = field_widths(record);
  in.fields(widths.substr(0, widths.find('*')));
  if (widths.ends_with('*')) in.words(UINT64_MAX);
}

}  // namespace sonde::perfdata
