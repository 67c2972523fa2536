#include "image/dwarf/line_files.h"

#include <dwarf.h>

#include "image/unwind/leb128.h"

namespace sonde::image {
namespace {

constexpr size_t longest_path_part = 4096;

struct ListedPath {
  std::string_view name;
  uint64_t folder = 0;
};

// Before DWARF 5. The first of each list is implied.
std::vector<ListedPath> read_plain_paths(ByteReader& lists, std::string_view first, bool are_files) {
  std::vector<ListedPath> paths{{first}};
  for (std::string_view name; !(name = lists.read_c_string()).empty();) {
    paths.push_back({name, are_files ? read_uleb128(lists) : 0});
    for (int skipped = 0; are_files && skipped < 2; ++skipped) read_uleb128(lists);  // Time and size.
  }
  return paths;
}

// Gives a text as the name, and a number as the folder.
ListedPath read_path_field(ByteReader& lists, uint64_t form, bool is_64_bit, const DebugSections& sections) {
  const auto text_in = [&](std::string_view section) {
    const ByteSpan texts = sections.bytes_of(section);
    const uint64_t offset = is_64_bit ? lists.read<uint64_t>() : lists.read<uint32_t>();
    return ListedPath{offset < texts.size()
                          ? text_until_nul(texts.subspan(offset, std::min(texts.size() - offset, longest_path_part)))
                          : ""};
  };
  switch (form) {
    case DW_FORM_string:
      return {lists.read_c_string()};
    case DW_FORM_line_strp:
      return text_in(".debug_line_str");
    case DW_FORM_strp:
      return text_in(".debug_str");
    case DW_FORM_udata:
      return {{}, read_uleb128(lists)};
    case DW_FORM_data1:
      return {{}, lists.read<uint8_t>()};
    case DW_FORM_data2:
      return {{}, lists.read<uint16_t>()};
    case DW_FORM_data4:
      return {{}, lists.read<uint32_t>()};
    case DW_FORM_data8:
      return {{}, lists.read<uint64_t>()};
    case DW_FORM_data16:
    case DW_FORM_block:
      lists.take(form == DW_FORM_block ? read_uleb128(lists) : 16);
      return {};
    default:
      lists.fail();
      return {};
  }
}

std::vector<ListedPath> read_described_paths(ByteReader& lists, bool is_64_bit, const DebugSections& sections) {
  std::vector<std::pair<uint64_t, uint64_t>> fields(lists.read<uint8_t>());
  for (auto& [content, form] : fields) {
    content = read_uleb128(lists);
    form = read_uleb128(lists);
  }
  const uint64_t count = read_uleb128(lists);
  if (count > lists.remaining()) lists.fail();
  std::vector<ListedPath> paths;
  while (lists.ok() && paths.size() < count) {
    ListedPath& path = paths.emplace_back();
    for (const auto& [content, form] : fields) {
      const ListedPath value = read_path_field(lists, form, is_64_bit, sections);
      if (content == DW_LNCT_path) path.name = value.name;
      if (content == DW_LNCT_directory_index) path.folder = value.folder;
    }
  }
  return paths;
}

}  // namespace

std::vector<std::string> read_line_files(ByteReader& lists, LineHeaderFormat format, std::string_view unit_folder,
                                         const DebugSections& sections) {
  constexpr size_t most_bytes = 64 << 20;  // Many entries can name one long text.
  const auto read_list = [&](bool are_files) {
    return format.version >= 5 ? read_described_paths(lists, format.is_64_bit, sections)
                               : read_plain_paths(lists, are_files ? "" : unit_folder, are_files);
  };
  const std::vector<ListedPath> folders = read_list(false), files = read_list(true);
  const auto as_prefix = [](std::string_view folder) {
    return folder.empty() ? std::string() : std::string(folder.substr(0, longest_path_part)) + '/';
  };
  const std::string base = as_prefix(unit_folder);
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (size_t bytes = 0; const ListedPath& file : files) {
    bytes += paths.empty() ? 0 : paths.back().size();
    if (bytes > most_bytes) {
      lists.fail();
      break;
    }
    std::string& path = paths.emplace_back(file.name.substr(0, longest_path_part));
    if (path.empty() || path.starts_with('/')) continue;
    if (file.folder < folders.size()) path.insert(0, as_prefix(folders[file.folder].name));
    if (!path.starts_with('/') && !path.starts_with(base)) path.insert(0, base);
  }
  return paths;
}

}  // namespace sonde::image
