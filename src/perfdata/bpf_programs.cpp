#include "perfdata/bpf_programs.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sonde::perfdata {
namespace {

// A stored program says by these bits which of its arrays follow it.
constexpr uint64_t bpf_code_kept = 1 << 0;
constexpr uint64_t bpf_functions_kept = 1 << 3 | 1 << 4 | 1 << 8;  // Their addresses, sizes and tags.
constexpr uint64_t bpf_source_kept = 1 << 5 | 1 << 6 | 1 << 7;     // Types of functions, lines, and their addresses.

// perf refuses a structure that is larger than its own, so this is the size that Linux 5.1 gave it.
constexpr uint32_t stored_bpf_info_size = offsetof(bpf_prog_info, recursion_misses);

using BpfTag = std::array<uint8_t, BPF_TAG_SIZE>;

ByteReader bpf_feature_reader(const Features& features, Feature feature) {
  return ByteReader(features.byte_order() == ByteOrder::native ? features.bytes(feature) : ByteSpan());
}

// Empty unless all of it is there.
ByteSpan bpf_array(ByteSpan arrays, uint64_t offset, uint64_t count, size_t item_size) {
  ByteReader reader(arrays);
  reader.take(offset);
  return reader.take_array(count, item_size);
}

// Items may have grown since T was declared. Zeros stand for one that is missing.
template <typename T>
T bpf_item(ByteSpan array, size_t index, size_t item_size = sizeof(T)) {
  return item_size >= sizeof(T) && index < array.size() / item_size ? load<T>(array.data() + index * item_size) : T{};
}

std::string bpf_symbol_name(const BpfTag& tag, std::string_view name) {
  return fmt::format("bpf_prog_{:02x}{}{}", fmt::join(tag, ""), name.empty() ? "" : "_", name);
}

btf* parse_btf(ByteSpan stored) {
  ::libbpf_set_print(nullptr);
  return stored.empty() ? nullptr : ::btf__new(stored.data(), stored.size());
}

}  // namespace

BpfTypes::BpfTypes(Bytes stored) : stored_(std::move(stored)), parsed_(parse_btf(stored_), ::btf__free) {}

std::string_view BpfTypes::type_name(uint32_t id) const {
  const btf_type* type = parsed_ ? ::btf__type_by_id(parsed_.get(), id) : nullptr;
  return type ? text_at(type->name_off) : "";
}

std::string_view BpfTypes::text_at(uint32_t offset) const {
  const char* text = parsed_ ? ::btf__str_by_offset(parsed_.get(), offset) : nullptr;
  return text ? text : "";
}

std::vector<BpfFunction> BpfProgram::functions() const {
  const ByteSpan addresses = bpf_array(arrays, info.jited_ksyms, info.nr_jited_ksyms, sizeof(uint64_t));
  const ByteSpan sizes = bpf_array(arrays, info.jited_func_lens, info.nr_jited_func_lens, sizeof(uint32_t));
  const ByteSpan tags = bpf_array(arrays, info.prog_tags, info.nr_prog_tags, sizeof(BpfTag));
  const ByteSpan declared = bpf_array(arrays, info.func_info, info.nr_func_info, info.func_info_rec_size);
  ByteReader code(bpf_array(arrays, info.jited_prog_insns, info.jited_prog_len, 1));

  std::vector<BpfFunction> found(addresses.size() / sizeof(uint64_t));
  for (size_t i = 0; i < found.size(); ++i) {
    std::string_view name =
        types ? types->type_name(bpf_item<bpf_func_info>(declared, i, info.func_info_rec_size).type_id) : "";
    constexpr size_t longest_kernel_name = 512;
    name = name.substr(0, longest_kernel_name);
    if (name.empty()) name = i == 0 ? text_until_nul(std::as_bytes(std::span(info.name))) : "F";
    const auto size = bpf_item<uint32_t>(sizes, i);
    const auto own_tag = bpf_item<BpfTag>(tags, i);
    found[i] = {bpf_item<uint64_t>(addresses, i), size,
                bpf_symbol_name(i == 0 ? std::to_array(info.tag) : own_tag, name), bpf_symbol_name(own_tag, name),
                code.take(size)};
  }
  return found;
}

std::vector<BpfLine> BpfProgram::lines() const {
  if (!types || info.line_info_rec_size < sizeof(bpf_line_info)) return {};
  const ByteSpan places = bpf_array(arrays, info.line_info, info.nr_line_info, info.line_info_rec_size);
  const ByteSpan addresses =
      bpf_array(arrays, info.jited_line_info, info.nr_jited_line_info, info.jited_line_info_rec_size);
  std::vector<BpfLine> found(places.size() / info.line_info_rec_size);
  for (size_t i = 0; i < found.size(); ++i) {
    const auto place = bpf_item<bpf_line_info>(places, i, info.line_info_rec_size);
    found[i] = {bpf_item<uint64_t>(addresses, i, info.jited_line_info_rec_size), types->text_at(place.file_name_off),
                BPF_LINE_INFO_LINE_NUM(place.line_col), types->text_at(place.line_off)};
  }
  return found;
}

std::map<uint32_t, std::shared_ptr<const BpfTypes>> decode_bpf_types(const Features& features) {
  std::map<uint32_t, std::shared_ptr<const BpfTypes>> tables;
  ByteReader reader = bpf_feature_reader(features, Feature::bpf_btf);
  for (auto count = reader.read<uint32_t>(); count > 0; --count) {
    const auto id = reader.read<uint32_t>();
    const ByteSpan table = reader.take(reader.read<uint32_t>());
    if (!reader.ok()) break;
    tables[id] = std::make_shared<BpfTypes>(Bytes(table.begin(), table.end()));
  }
  return tables;
}

BpfPrograms decode_bpf_programs(const Features& features) {
  auto tables = decode_bpf_types(features);
  BpfPrograms programs;
  ByteReader reader = bpf_feature_reader(features, Feature::bpf_program_info);
  for (auto count = reader.read<uint32_t>(); count > 0; --count) {
    const auto info_size = reader.read<uint32_t>(), arrays_size = reader.read<uint32_t>();
    const auto kept = reader.read<uint64_t>();
    const ByteSpan info = reader.take(info_size), arrays = reader.take(arrays_size);
    if (!reader.ok() || info.empty()) break;
    BpfProgram program{.arrays = {arrays.begin(), arrays.end()}};
    std::memcpy(&program.info, info.data(), std::min(info.size(), sizeof program.info));
    if (!(kept & bpf_code_kept)) program.info.jited_prog_len = 0;
    if ((kept & bpf_functions_kept) != bpf_functions_kept) program.info.nr_jited_ksyms = 0;
    if ((kept & bpf_source_kept) == bpf_source_kept) program.types = tables[program.info.btf_id];
    const uint32_t id = program.info.id;
    programs[id] = std::make_shared<BpfProgram>(std::move(program));
  }
  return programs;
}

void encode_bpf_programs(const BpfPrograms& programs, Features& features) {
  if (programs.empty()) return;
  std::map<uint32_t, ByteSpan> tables;
  Bytes described;
  ByteWriter writer(described);
  writer.write<uint32_t>(programs.size());
  for (const auto& [id, program] : programs) {
    bpf_prog_info info = program->info;
    // perf fails on a program whose table is not there.
    if (!program->types) info.btf_id = 0;
    if (program->types) tables[info.btf_id] = program->types->stored();
    writer.write<uint32_t>(stored_bpf_info_size);
    writer.write<uint32_t>(program->arrays.size());
    writer.write<uint64_t>(bpf_code_kept | bpf_functions_kept | bpf_source_kept);
    writer.append(std::as_bytes(std::span(&info, 1)).first(stored_bpf_info_size));
    writer.append(program->arrays);
  }
  features.set(Feature::bpf_program_info, std::move(described));

  Bytes types;
  ByteWriter types_writer(types);
  types_writer.write<uint32_t>(tables.size());
  for (const auto& [id, table] : tables) {
    types_writer.write<uint32_t>(id);
    types_writer.write<uint32_t>(table.size());
    types_writer.append(table);
  }
  features.set(Feature::bpf_btf, std::move(types));
}

}  // namespace sonde::perfdata
