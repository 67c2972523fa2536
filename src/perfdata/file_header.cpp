#include "perfdata/file_header.h"

#include <fmt/format.h>

#include "perfdata/reading/input.h"

namespace sonde::perfdata {
namespace {

constexpr uint64_t header_size_without_features = offsetof(FileHeader, feature_bits);

FileSection read_section(ByteReader& in) { return {in.read<uint64_t>(), in.read<uint64_t>()}; }

bool has_feature_bit(const FileHeader& header, uint32_t bit) { return header.feature_bits[bit / 64] >> (bit % 64) & 1; }

std::string_view describe_foreign(std::string_view start) {
  if (start.starts_with("\177ELF")) return "it is a program, not a recording; profile it with 'sonde record'";
  return "it is not a perf.data recording";
}

class HeaderReader {
 public:
  HeaderReader(const StoredFile& file, Metadata& metadata, Notes& notes)
      : file_(file),
        metadata_(metadata),
        header_(metadata.header),
        notes_(notes),
        order_(metadata.features.byte_order()) {}

  Result<DataRange> read() {
    SONDE_TRY(read_fixed_part());
    SONDE_TRY(read_events());
    read_old_event_names();
    const FileSection data = header_.data;
    if (data.offset > file_.size) return damaged("it ends before its first record");
    const bool has_preamble = read_preamble();
    if (!holds(data)) {
      warn_cut(
          fmt::format("it ends at byte {}, and its records should end at {}", file_.size, data.offset + data.size));
      return DataRange{data.offset, file_.size, true};
    }
    const bool has_feature_bits = header_.feature_bits != decltype(header_.feature_bits){};
    if (data.size == 0 ? !starts_with_feature_table() && data.offset < file_.size : has_preamble && !has_feature_bits) {
      warn_cut("its recorder was killed, ran out of room or is still running");
      return DataRange{data.offset, data.size == 0 ? file_.size : data.offset + data.size, true};
    }
    read_features();
    return DataRange{data.offset, data.offset + data.size, false};
  }

 private:
  Failure damaged(std::string why) const { return fail("cannot read " + file_.name, std::move(why)); }

  void warn_cut(std::string why) const {
    notes_.warn({file_.name + " is incomplete", std::move(why), "every whole record in it is used"});
  }

  bool holds(FileSection section) const {
    return section.offset <= file_.size && section.size <= file_.size - section.offset;
  }

  // Sections could overlap, and so make a small file fill memory. Together they may take no more than it does.
  std::optional<Bytes> fetch(FileSection section) {
    if (!holds(section) || section.size > budget_) return std::nullopt;
    budget_ -= section.size;
    Bytes bytes;
    bytes.reserve(section.size);
    if (!file_input(file_.storage, section.offset, file_.size)->skip(section.size, &bytes).value_or(false))
      return std::nullopt;
    return bytes;
  }

  Result<> read_fixed_part() {
    const Bytes bytes = fetch({0, std::min<uint64_t>(file_.size, sizeof header_)}).value_or(Bytes());
    ByteReader in(bytes, order_);
    header_ = {in.read<uint64_t>(), in.read<uint64_t>(), in.read<uint64_t>(),
               read_section(in),    read_section(in),    read_section(in)};
    if (header_.size > header_size_without_features) {
      for (uint64_t& bits : header_.feature_bits) bits = in.read<uint64_t>();
    }
    if (!in.ok()) return damaged("it ends inside its header");
    if (header_.size < header_size_without_features || header_.size > file_.size) {
      return damaged(fmt::format("its header claims to be {} bytes long", header_.size));
    }
    // The bits are an array of longs. If those were 32 bits wide, each pair has now changed places.
    constexpr auto always_set = static_cast<uint32_t>(Feature::hostname);
    if (order_ == ByteOrder::swapped && !has_feature_bit(header_, always_set) &&
        has_feature_bit(header_, always_set + 32)) {
      for (uint64_t& bits : header_.feature_bits) bits = std::rotl(bits, 32);
    }
    return {};
  }

  Result<> read_events() {
    if (header_.attrs.size == 0 && has_feature_bit(header_, static_cast<uint32_t>(Feature::cpu_domain_info))) {
      metadata_.events.add(Event::stand_in());
      return {};
    }
    const uint64_t entry_size = header_.attr_entry_size;
    if (entry_size < oldest_attr_size + sizeof(FileSection) || entry_size > header_.attrs.size) {
      return damaged("its header describes no event");
    }
    const std::optional<Bytes> entries = fetch(header_.attrs);
    if (!entries) return damaged("it ends inside the descriptions of its events");
    for (ByteReader in(*entries, order_); in.remaining() >= entry_size;) {
      Event event{decode_attr(in.take(entry_size - sizeof(FileSection)), order_)};
      const FileSection id_section = read_section(in);
      const std::optional<Bytes> ids = id_section.size ? fetch(id_section) : Bytes();
      if (!ids) return damaged(fmt::format("the ids of event {} lie outside it", metadata_.events.size() + 1));
      for (ByteReader id(*ids, order_); id.remaining() >= 8;) event.ids.push_back(id.read<uint64_t>());
      metadata_.events.add(std::move(event));
    }
    return {};
  }

  void read_old_event_names() {
    constexpr size_t name_size = 64;
    const Bytes table = fetch(header_.event_types).value_or(Bytes());
    for (ByteReader in(table, order_); in.remaining() >= 8 + name_size;) {
      const auto config = in.read<uint64_t>();
      name_old_tracepoint(config, text_until_nul(in.take(name_size)), metadata_.events);
    }
  }

  bool read_preamble() {
    const uint64_t start = header_.attrs.offset + header_.attrs.size;
    if (start >= header_.data.offset) return false;
    const Bytes bytes = fetch({start, header_.data.offset - start}).value_or(Bytes());
    ByteReader in(bytes, order_);
    if (in.read<uint64_t>() != preamble_magic || in.read<uint32_t>() != preamble_version) return false;
    for (auto count = in.read<uint32_t>(); count > 0 && in.ok(); --count) {
      const auto feature = in.read<uint32_t>();
      in.take(4);
      const ByteSpan section = in.take(in.read<uint64_t>());
      if (in.ok() && feature < feature_limit)
        metadata_.features.set(Feature{feature}, Bytes(section.begin(), section.end()));
      in.take(align_up(section.size(), 8) - section.size());
    }
    return true;
  }

  uint64_t feature_table_size() const {
    uint64_t size = 0;
    for (const uint64_t bits : header_.feature_bits) size += std::popcount(bits) * sizeof(FileSection);
    return size;
  }

  // Tells a finished file without records from one whose recorder never got to write their size.
  bool starts_with_feature_table() {
    const Bytes bytes = fetch({header_.data.offset, sizeof(FileSection)}).value_or(Bytes());
    ByteReader in(bytes, order_);
    const FileSection first = read_section(in);
    return first.offset >= header_.data.offset + feature_table_size() && holds(first);
  }

  void read_features() {
    const Bytes table = fetch({header_.data.offset + header_.data.size, feature_table_size()}).value_or(Bytes());
    ByteReader in(table, order_);
    size_t missing = 0;
    for (uint32_t bit = 0; bit < feature_limit; ++bit) {
      if (!has_feature_bit(header_, bit)) continue;
      std::optional<Bytes> section = fetch(read_section(in));
      if (in.ok() && section) {
        metadata_.features.set(Feature{bit}, std::move(*section));
      } else {
        ++missing;
      }
    }
    if (missing == 0) return;
    warn_cut(fmt::format("it ends at byte {}, without {} of the sections that describe its machine and programs",
                         file_.size, missing));
  }

  const StoredFile& file_;
  Metadata& metadata_;
  FileHeader& header_;
  Notes& notes_;
  ByteOrder order_;
  uint64_t budget_ = 2 * file_.size;
};

}  // namespace

Result<Signature> read_signature(ByteSpan start, const std::string& name) {
  if (start.empty()) return fail("cannot read " + name, "it is empty");
  for (const ByteOrder order : {ByteOrder::native, ByteOrder::swapped}) {
    ByteReader in(start, order);
    const auto magic = in.read<uint64_t>();
    const auto size = in.read<uint64_t>();
    // The old magic is text, the same in both orders, so only the size tells them apart.
    const bool is_old = as_text(start).starts_with("PERFFILE") && size <= sizeof(FileHeader);
    if (magic != file_magic && !is_old) continue;
    if (!in.ok()) return fail("cannot read " + name, "it ends inside its header");
    return Signature{order, size == pipe_header_size};
  }
  return fail("cannot read " + name, std::string(describe_foreign(as_text(start))));
}

Result<DataRange> read_file_header(const StoredFile& file, Metadata& metadata, Notes& notes) {
  return HeaderReader(file, metadata, notes).read();
}

}  // namespace sonde::perfdata
