#include "store/debug_files.h"

#include <elf.h>
#include <libdeflate.h>

#include <fmt/format.h>

#include "base/byte_reader.h"
#include "image/dwarf/debug_sections.h"
#include "image/elf/elf_symbols.h"
#include "image/elf/fingerprint.h"
#include "store/containers.h"

namespace sonde::store {
namespace {

constexpr std::string_view debug_root = "/usr/lib/debug";

struct DebugLink {
  std::string_view name;
  uint32_t checksum = 0;

  bool leads_to(const image::ElfFile& file) const {
    const bool matches = !name.empty() && libdeflate_crc32(0, file.bytes().data(), file.bytes().size()) == checksum;
    file.release_pages();
    return matches;
  }
};

DebugLink read_debug_link(const image::ElfFile& code) {
  ByteReader reader(code.contents(".gnu_debuglink"), code.byte_order());
  const std::string_view name = reader.read_c_string();
  reader.take(align_up(name.size() + 1, 4) - name.size() - 1);
  const auto checksum = reader.read<uint32_t>();
  return reader.ok() ? DebugLink{name, checksum} : DebugLink{};
}

bool has_same_text_section(const image::ElfFile& one, const image::ElfFile& other) {
  const image::Section *first = one.section(".text"), *second = other.section(".text");
  return !first || !second || (first->address == second->address && first->size == second->size);
}

uint64_t size_of_symbol_table(const image::ElfFile& file) {
  const image::Section* table = file.section_of_type(SHT_SYMTAB);
  return table ? table->size : 0;
}

std::string_view folder_part(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace

std::string debug_file_path(const BuildId& id) {
  const std::string hex = id.hex();
  return fmt::format("{}/.build-id/{:.2}/{}.debug", debug_root, hex, hex.substr(std::min<size_t>(2, hex.size())));
}

std::string debug_file_path(std::string_view recorded_path) {
  return fmt::format("{}{}.debug", debug_root, recorded_path);
}

std::vector<std::string> debug_file_paths_by_name(const image::ElfFile& code, std::string_view recorded_path) {
  const std::string_view folder = folder_part(recorded_path);
  std::vector<std::string> paths;
  if (const std::string_view link = read_debug_link(code).name; !link.empty()) {
    paths = {fmt::format("{}{}", folder, link), fmt::format("{}.debug/{}", folder, link),
             fmt::format("{}{}{}", debug_root, folder, link)};
  }
  paths.push_back(debug_file_path(recorded_path));
  paths.push_back(fmt::format("{}{}", debug_root, recorded_path));
  return paths;
}

bool holds_code(const image::ElfFile& file) {
  if (const image::Section* text = file.section(".text"); text && text->type == SHT_NOBITS) return false;
  return file.type() == ET_REL || std::ranges::any_of(file.segments(), [&](const image::Segment& segment) {
           return segment.type == PT_LOAD && (segment.flags & PF_X) && !file.bytes_from(segment.address).empty();
         });
}

// The link's checksum is not asked for where the build id will do, as packagers compress debug files afterwards.
bool is_debug_file_of(const image::ElfFile& candidate, const image::ElfFile& code, bool shares_build_id) {
  const DebugLink link = read_debug_link(code);
  if (code.build_id().empty()) return link.leads_to(candidate);
  if (candidate.build_id() != code.build_id() || !has_same_text_section(candidate, code)) return false;
  if (!holds_code(candidate)) return !shares_build_id || link.name.empty() || link.leads_to(candidate);
  return !holds_code(code) || image::is_same_code(image::fingerprint_of(candidate), image::fingerprint_of(code));
}

DebugFile best_debug_file(std::span<const DebugFile> candidates, const image::ElfFile& code) {
  const DebugLink link = read_debug_link(code);
  DebugFile with_dwarf, with_symbols;
  for (const DebugFile& file : candidates) {
    if (!image::has_dwarf(*file)) {
      // Linkers leave the names of local functions out of a build id, so a whole program's own are the ones to trust.
      const bool adds_names = image::has_static_symbols(*file) &&
                              (!holds_code(*file) || size_of_symbol_table(*file) > size_of_symbol_table(code));
      if (!with_symbols && adds_names) with_symbols = file;
    } else if (!with_dwarf) {
      with_dwarf = file;
    } else if (!link.name.empty() && image::fingerprint_of(*file) != image::fingerprint_of(*with_dwarf) &&
               link.leads_to(*file)) {
      return file;
    }
  }
  return with_dwarf ? with_dwarf : with_symbols;
}

DebugFile find_debug_file_in(const std::string& root, const image::ElfFile& code, const std::string& recorded_path) {
  std::vector<std::string> paths = debug_file_paths_by_name(code, recorded_path);
  if (!code.build_id().empty()) paths.insert(paths.begin(), debug_file_path(code.build_id()));
  std::vector<DebugFile> candidates;
  for (const std::string& path : paths) {
    const auto file =
        path == recorded_path ? nullptr : image::ElfFile::open(path_in_container(root, path)).value_or(nullptr);
    if (file && is_debug_file_of(*file, code, false)) candidates.push_back(file);
  }
  return best_debug_file(candidates, code);
}

DebugFile find_supplement_in(const std::string& root, const std::string& debug_path,
                             const image::SupplementLink& link) {
  const std::string_view inside = std::string_view(debug_path).substr(debug_path.starts_with(root) ? root.size() : 0);
  const std::string linked =
      link.path.starts_with('/') ? link.path : fmt::format("{}{}", folder_part(inside), link.path);
  for (const std::string& path : {linked, debug_file_path(link.id)}) {
    const auto file = image::ElfFile::open(path_in_container(root, path));
    if (file && image::is_supplement(**file, link)) return *file;
  }
  return nullptr;
}

}  // namespace sonde::store
