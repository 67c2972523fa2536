#include "store/file_search.h"

#include <elf.h>
#include <libdeflate.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/byte_reader.h"
#include "base/file.h"
#include "base/text.h"
#include "image/dwarf/debug_sections.h"
#include "image/elf_image.h"
#include "image/elf_symbols.h"
#include "perfdata/archive_layout.h"

namespace sonde::store {
namespace {

using image::ElfFile;

constexpr std::string_view debug_root = "/usr/lib/debug";
constexpr std::string_view deleted_mark = " (deleted)";

class SearchedDebugSource : public image::DebugSource {
 public:
  SearchedDebugSource(std::shared_ptr<const FileSearch> search, std::string recorded_path)
      : search_(std::move(search)), recorded_path_(std::move(recorded_path)) {}

  File installed_debug_file(const ElfFile& code) const override {
    return search_->find_debug_file(code, recorded_path_);
  }
  File downloaded_debug_file(const ElfFile& code) const override {
    return search_->debuginfod().fetch(Debuginfod::Part::debug_info, code.build_id(), recorded_path_);
  }
  File supplement(const ElfFile& debug_file, const image::SupplementLink& link) const override {
    return search_->find_supplement(debug_file, link);
  }
  void warn(const Error& loss) const override { search_->notes().warn(loss); }

 private:
  std::shared_ptr<const FileSearch> search_;
  std::string recorded_path_;
};

struct DebugLink {
  std::string_view name;
  uint32_t checksum = 0;
};

DebugLink read_debug_link(const ElfFile& code) {
  ByteReader reader(code.contents(".gnu_debuglink"), code.byte_order());
  const std::string_view name = reader.read_c_string();
  reader.take(align_up(name.size() + 1, 4) - name.size() - 1);
  const auto checksum = reader.read<uint32_t>();
  return reader.ok() ? DebugLink{name, checksum} : DebugLink{};
}

// Without a build id, only the checksum in the link can tell.
bool is_debug_file_of(const ElfFile& candidate, const ElfFile& code, const DebugLink& link) {
  if (!code.build_id().empty()) return candidate.build_id() == code.build_id();
  const ByteSpan bytes = candidate.bytes();
  return !link.name.empty() && libdeflate_crc32(0, bytes.data(), bytes.size()) == link.checksum;
}

void append_paths(FileSearch::Paths& paths, const FileSearch::Paths& more) {
  paths.insert(paths.end(), more.begin(), more.end());
}

// A recording that was only compressed still finds its programs on this machine.
bool holds_archived_files(const Bundle* bundle) {
  return bundle && std::ranges::any_of(bundle->files(), [](const auto& file) {
           return file.first == perfdata::archived::mark || file.first.starts_with(perfdata::archived::cache);
         });
}

Error explain_missing_code(const RecordedFile& recorded, const Result<FileSearch::File>& at_path) {
  Error error{"no symbols for " + recorded.path};
  if (!at_path) {
    error.why = at_path.error().why;
  } else if (recorded.build_id.empty() || (*at_path)->build_id() == recorded.build_id) {
    error.why = "the file there is cut short or holds no code";
  } else {
    error.why = fmt::format("the file there is not the build that ran ({})", recorded.build_id.hex());
  }
  error.remedy = recorded.build_id.empty()
                     ? "point --symfs at a copy of the recorded machine's files"
                     : "give the build that ran to `sonde buildid-cache --add`, or point --symfs at a copy of the "
                       "recorded machine's files";
  return error;
}

}  // namespace

std::string debug_file_path(std::string_view recorded_path) {
  return fmt::format("{}{}.debug", debug_root, recorded_path);
}

bool holds_code(const ElfFile& file) {
  if (const image::Section* text = file.section(".text"); text && text->type == SHT_NOBITS) return false;
  return file.type() == ET_REL || std::ranges::any_of(file.segments(), [&](const image::Segment& segment) {
           return segment.type == PT_LOAD && (segment.flags & PF_X) && !file.bytes_from(segment.address).empty();
         });
}

FileSearch::FileSearch(const SearchOptions& options, Notes& notes)
    : symfs_(options.symfs.substr(0, options.symfs.find_last_not_of('/') + 1)),
      archive_(symfs_.empty() && holds_archived_files(options.archive.get()) ? options.archive : nullptr),
      trusts_any_owner_(options.trusts_any_owner),
      notes_(notes),
      cache_(options.buildid_dir),
      debuginfod_(notes) {
  if (std::error_code error; !symfs_.empty() && !std::filesystem::is_directory(symfs_, error)) {
    notes_.warn(
        {"cannot use --symfs " + symfs_, "it is not a folder", "give the root of the recorded machine's files"});
  }
}

std::string FileSearch::rooted(std::string_view path) const {
  return archive_ ? archive_->path_of(fmt::format("{}/{}", perfdata::archived::root, path))
                  : symfs_ + std::string(path);
}

FileSearch::Paths FileSearch::cached(const BuildId& id, CachedPart part) const {
  if (id.empty()) return {};
  const std::string own = cache_.path_of(id, part);
  if (!has_own_root()) return {own};
  // The recorded machine's copy first: of two lists of one kernel's symbols, only it has the modules in their places.
  return {rooted(BuildIdCache("/.debug").path_of(id, part)), own};
}

FileSearch::Paths FileSearch::debug_files_by_id(const BuildId& id) const {
  if (id.empty()) return {};
  const std::string hex = id.hex();
  const std::string installed = fmt::format("{}/.build-id/{:.2}/{}.debug", debug_root, hex, hex.substr(2));
  Paths paths{rooted(installed)};
  if (has_own_root()) paths.push_back(installed);
  append_paths(paths, cached(id, CachedPart::debug));
  append_paths(paths, cached(id, CachedPart::elf));  // It may have been kept before it was stripped.
  return paths;
}

FileSearch::Paths FileSearch::debug_files_by_name(const std::string& recorded_path, std::string_view link) const {
  const std::string_view folder = std::string_view(recorded_path).substr(0, recorded_path.rfind('/') + 1);
  Paths paths;
  if (!link.empty()) {
    paths = {rooted(fmt::format("{}{}", folder, link)), rooted(fmt::format("{}.debug/{}", folder, link)),
             rooted(fmt::format("{}{}{}", debug_root, folder, link))};
  }
  paths.push_back(rooted(debug_file_path(recorded_path)));
  paths.push_back(rooted(fmt::format("{}{}", debug_root, recorded_path)));
  return paths;
}

FileSearch::File FileSearch::first_match(const Paths& paths, const BuildId& id, bool (*test)(const ElfFile&)) const {
  for (const std::string& path : paths) {
    const auto file = ElfFile::open(path);
    if (!file) continue;
    if ((*file)->build_id() != id) {
      notes_.detail(fmt::format("passing over {}: it is not build {}", path, id.hex()));
    } else if (test(**file)) {
      return *file;
    }
  }
  return nullptr;
}

Result<FileSearch::File> FileSearch::find_code(const RecordedFile& recorded) const {
  const BuildId& id = recorded.build_id;
  std::string_view path = recorded.path;
  // Whatever has taken a deleted file's place can be used only if it proves to be the same.
  if (!id.empty() && path.ends_with(deleted_mark)) path.remove_suffix(deleted_mark.size());
  const std::string place = rooted(path);
  Result<File> at_path = place.empty() ? fail({}, "it is not in the archive") : ElfFile::open(place);
  if (at_path && (id.empty() || (*at_path)->build_id() == id) && holds_code(**at_path)) return at_path;
  if (id.empty()) return Failure(explain_missing_code(recorded, at_path));

  Paths elsewhere = cached(id, CachedPart::elf);
  if (has_own_root()) append_paths(elsewhere, {rooted(fmt::format("/{}", base_name(path))), std::string(path)});
  append_paths(elsewhere, debug_files_by_id(id));
  if (File found = first_match(elsewhere, id, holds_code)) return found;
  if (File found = debuginfod_.fetch(Debuginfod::Part::executable, id, path)) return found;
  return Failure(explain_missing_code(recorded, at_path));
}

FileSearch::File FileSearch::find_debug_file(const ElfFile& code, const std::string& recorded_path) const {
  const DebugLink link = read_debug_link(code);
  Paths paths = debug_files_by_id(code.build_id());
  append_paths(paths, debug_files_by_name(recorded_path, link.name));
  File with_symbols;
  for (const std::string& path : paths) {
    const auto file = path == code.path() ? nullptr : ElfFile::open(path).value_or(nullptr);
    if (!file) continue;
    if (!is_debug_file_of(*file, code, link)) {
      notes_.detail(
          fmt::format("passing over {}: it is damaged, or belongs to another build of {}", path, recorded_path));
    } else if (image::has_dwarf(*file)) {
      return file;
    } else if (!with_symbols && image::has_static_symbols(*file)) {
      with_symbols = file;
    }
  }
  return with_symbols;
}

FileSearch::File FileSearch::find_supplement(const ElfFile& debug_file, const image::SupplementLink& link) const {
  namespace fs = std::filesystem;
  std::error_code error;
  // A relative link counts from the real file, not from the link by build id that led to it.
  Paths paths{rooted(link.path), fs::canonical(debug_file.path(), error).parent_path() / link.path};
  append_paths(paths, debug_files_by_id(link.id));
  for (const std::string& path : paths) {
    if (const auto file = ElfFile::open(path); file && image::is_supplement(**file, link)) return *file;
  }
  return debuginfod_.fetch(Debuginfod::Part::debug_info, link.id, link.path);
}

std::shared_ptr<const image::Image> FileSearch::make_image(File code, std::string recorded_path,
                                                           std::optional<uint64_t> shift) const {
  notes_.detail(fmt::format("reading {} from {}", recorded_path, code->path()));
  auto source = std::make_unique<SearchedDebugSource>(shared_from_this(), std::move(recorded_path));
  return std::make_shared<image::ElfImage>(std::move(code), std::move(source), shift);
}

}  // namespace sonde::store
