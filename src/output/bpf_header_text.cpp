#include "output/bpf_header_text.h"

#include <linux/bpf.h>
#include <linux/btf.h>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::output {
namespace {

// The feature stores the kernel's structures as they are, so only a recording in our byte order can be read.
ByteReader bpf_reader(const perfdata::Features& features, perfdata::Feature feature) {
  return ByteReader(features.byte_order() == ByteOrder::native ? features.bytes(feature) : ByteSpan());
}

// Zeros stand for what `bytes` lacks.
template <typename T>
T struct_at(ByteSpan bytes, uint64_t offset) {
  T value{};
  if (offset < bytes.size()) std::memcpy(&value, bytes.data() + offset, std::min(sizeof value, bytes.size() - offset));
  return value;
}

std::map<uint32_t, ByteSpan> read_type_tables(const perfdata::Features& features) {
  std::map<uint32_t, ByteSpan> tables;
  ByteReader reader = bpf_reader(features, perfdata::Feature::bpf_btf);
  for (auto count = reader.read<uint32_t>(); count > 0; --count) {
    const auto id = reader.read<uint32_t>();
    const ByteSpan table = reader.take(reader.read<uint32_t>());
    if (!reader.ok()) break;
    tables[id] = table;
  }
  return tables;
}

// The bytes that follow a type's fixed part.
size_t btf_tail_size(const btf_type& type) {
  const size_t members = BTF_INFO_VLEN(type.info);
  switch (BTF_INFO_KIND(type.info)) {
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_DECL_TAG:
      return 4;
    case BTF_KIND_ARRAY:
      return sizeof(btf_array);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
    case BTF_KIND_DATASEC:
    case BTF_KIND_ENUM64:
      return 12 * members;
    case BTF_KIND_ENUM:
    case BTF_KIND_FUNC_PROTO:
      return 8 * members;
    default:
      return 0;
  }
}

std::string_view btf_type_name(ByteSpan table, uint32_t id) {
  const auto header = struct_at<btf_header>(table, 0);
  uint64_t offset = uint64_t{header.hdr_len} + header.type_off;
  for (; id > 1 && offset < table.size(); --id) {
    offset += sizeof(btf_type) + btf_tail_size(struct_at<btf_type>(table, offset));
  }
  const uint64_t name = uint64_t{header.hdr_len} + header.str_off + struct_at<btf_type>(table, offset).name_off;
  return name < table.size() ? text_until_nul(table.subspan(name)) : "";
}

struct BpfProgram {
  bpf_prog_info info;  // Its pointers are offsets into `arrays`.
  ByteSpan arrays;

  std::string describe_function(uint64_t index, ByteSpan type_table) const {
    using Tag = std::array<uint8_t, BPF_TAG_SIZE>;
    std::string_view name = text_until_nul(std::as_bytes(std::span(info.name)));
    if (!type_table.empty()) {
      const auto function = struct_at<bpf_func_info>(arrays, info.func_info + index * info.func_info_rec_size);
      name = btf_type_name(type_table, function.type_id);
    } else if (info.nr_jited_ksyms > 1 && index > 0) {
      name = "F";  // As the kernel names it.
    }
    return fmt::format("bpf_prog_{:02x}{}{} addr {:#x} size {}",
                       fmt::join(struct_at<Tag>(arrays, info.prog_tags + index * sizeof(Tag)), ""),
                       name.empty() ? "" : "_", printable(name),
                       struct_at<uint64_t>(arrays, info.jited_ksyms + index * 8),
                       struct_at<uint32_t>(arrays, info.jited_func_lens + index * 4));
  }
};

}  // namespace

void print_bpf_programs(Output& out, const perfdata::Features& features) {
  std::map<uint32_t, BpfProgram> programs;
  ByteReader reader = bpf_reader(features, perfdata::Feature::bpf_program_info);
  for (auto count = reader.read<uint32_t>(); count > 0; --count) {
    const auto info_size = reader.read<uint32_t>(), arrays_size = reader.read<uint32_t>();
    reader.read<uint64_t>();  // Which arrays were kept.
    const BpfProgram program{struct_at<bpf_prog_info>(reader.take(info_size), 0), reader.take(arrays_size)};
    if (!reader.ok() || program.info.nr_jited_ksyms > arrays_size / 8) break;
    programs[program.info.id] = program;
  }
  if (programs.empty()) out.line("# bpf_prog_info empty");

  auto tables = read_type_tables(features);
  for (const auto& [id, program] : programs) {
    const ByteSpan table = tables[program.info.btf_id];
    if (program.info.nr_jited_ksyms == 1) {
      out.print("# bpf_prog_info {}: {}\n", id, program.describe_function(0, table));
      continue;
    }
    out.print("# bpf_prog_info {}:\n", id);
    for (uint32_t index = 0; index < program.info.nr_jited_ksyms; ++index) {
      out.print("# \tsub_prog {}: {}\n", index, program.describe_function(index, table));
    }
  }
}

void print_bpf_type_tables(Output& out, const perfdata::Features& features) {
  const auto tables = read_type_tables(features);
  if (tables.empty()) out.line("# btf info empty");
  for (const auto& [id, table] : tables) out.print("# btf info of id {}\n", id);
}

}  // namespace sonde::output
