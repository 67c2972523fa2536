#include "probe/loaded_files.h"

#include <dlfcn.h>
#include <elf.h>

#include <filesystem>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/byte_reader.h"
#include "base/lines.h"
#include "base/text.h"
#include "image/elf/elf_tables.h"
#include "probe/program_path.h"

namespace sonde::probe {
namespace {

std::vector<std::string> dynamic_texts(const image::ElfFile& file, std::initializer_list<int64_t> tags) {
  std::vector<std::string> texts;
  const ByteSpan names = file.contents(".dynstr");
  for (ByteReader entries(file.is_64_bit() ? file.contents(".dynamic") : ByteSpan());
       entries.rest().size() >= sizeof(Elf64_Dyn);) {
    const auto tag = entries.read<int64_t>();
    const auto offset = entries.read<uint64_t>();
    if (std::ranges::count(tags, tag) && offset < names.size())
      texts.emplace_back(text_until_nul(names.subspan(offset)));
  }
  return texts;
}

// In the loader's order, with the folder of our own C library for those that its cache lists.
std::vector<std::string> library_folders(const image::ElfFile& file) {
  std::vector<std::string> lists = dynamic_texts(file, {DT_RPATH, DT_RUNPATH}), folders;
  if (const char* own = std::getenv("LD_LIBRARY_PATH")) lists.insert(lists.begin(), own);
  lists.emplace_back("/usr/local/lib");
  if (Dl_info own{}; ::dladdr(::dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &own))
    lists.push_back(std::filesystem::path(own.dli_fname).parent_path());
  lists.emplace_back("/usr/lib64:/usr/lib");
  const std::string origin = std::filesystem::path(file.path()).parent_path();
  for (const std::string& list : lists) {
    for (const std::string_view folder : split_list(list, ':'))
      folders.push_back(absl::StrReplaceAll(std::string(folder), {{"$ORIGIN", origin}, {"${ORIGIN}", origin}}));
  }
  return folders;
}

image::ElfFile::Opened open_as_named(const std::string& path, std::optional<uint32_t> pid) {
  return image::ElfFile::open(SONDE_TRY(find_program_path(path, pid)).path);
}

}  // namespace

Result<std::vector<std::string>> list_loaded_files(kernel::Kernel& kernel, int pid) {
  const auto maps = kernel.read_file(fmt::format("/proc/{}/maps", pid));
  if (!maps) return fail_errno(fmt::format("cannot read the mappings of process {}", pid), maps.error(), "run as root");
  std::vector<std::string> paths;
  if (const auto program = kernel.read_link(fmt::format("/proc/{}/exe", pid))) paths.push_back(*program);
  for (LineReader lines(*maps); auto line = lines.next();) {
    take_word(*line);
    const bool is_code = take_word(*line).find('x') != std::string_view::npos;
    const std::string_view path = line->substr(std::min(line->find('/'), line->size()));
    if (is_code && !path.empty() && !std::ranges::count(paths, path)) paths.emplace_back(path);
  }
  return paths;
}

Result<std::vector<std::string>> list_needed_files(const std::string& program) {
  constexpr size_t max_files = 1024;
  std::vector<std::string> paths{SONDE_TRY(find_program_path(program, std::nullopt)).path}, seen;
  for (size_t next = 0; next < std::min(paths.size(), max_files); ++next) {
    const auto file = image::ElfFile::open(paths[next]);
    if (!file) continue;
    const std::vector<std::string> folders = library_folders(**file);
    for (const std::string& name : dynamic_texts(**file, {DT_NEEDED})) {
      if (std::ranges::count(seen, name)) continue;
      seen.push_back(name);
      for (const std::string& folder : folders) {
        std::error_code missing;
        const auto path = std::filesystem::canonical(
            name.find('/') == std::string::npos ? std::filesystem::path(folder) / name : std::filesystem::path(name),
            missing);
        if (missing) continue;
        paths.push_back(path);
        break;
      }
    }
  }
  return paths;
}

bool has_function(const std::string& path, std::optional<uint32_t> pid, const NamePattern& function) {
  const auto file = open_as_named(path, pid);
  if (!file) return false;
  for (const uint32_t type : {SHT_DYNSYM, SHT_SYMTAB}) {
    const image::ElfSymbols symbols(**file, (*file)->section_of_type(type));
    for (size_t index = 0; index < symbols.size(); ++index) {
      const image::ElfSymbol symbol = symbols[index];
      if (symbol.section && (symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC) &&
          function.could_match(symbol.name) && function.match_symbol(symbol.name) != NamePattern::Match::none)
        return true;
    }
  }
  return false;
}

bool has_markers(const std::string& path, std::optional<uint32_t> pid) {
  const auto file = open_as_named(path, pid);
  return file && (*file)->section(".note.stapsdt");
}

}  // namespace sonde::probe
