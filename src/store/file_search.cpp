#include "store/file_search.h"

#include <sys/stat.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "base/wall_time.h"
#include "image/dwarf/debug_sections.h"
#include "image/elf/elf_image.h"
#include "image/elf/fingerprint.h"
#include "perfdata/reading/archive_layout.h"
#include "store/containers.h"

namespace sonde::store {
namespace {

using image::ElfFile;

constexpr std::string_view deleted_mark = " (deleted)";

class SearchedDebugSource : public image::DebugSource {
 public:
  SearchedDebugSource(std::shared_ptr<const FileSearch> search, RecordedFile recorded)
      : search_(std::move(search)), recorded_(std::move(recorded)) {}

  File installed_debug_file(const ElfFile& code) const override { return search_->find_debug_file(code, recorded_); }
  File downloaded_debug_file(const ElfFile& code) const override {
    return search_->download_debug_file(code, recorded_);
  }
  File supplement(const ElfFile& debug_file, const image::SupplementLink& link) const override {
    return search_->find_supplement(debug_file, link, recorded_.pid);
  }
  File split_package(const ElfFile& debug_file) const override {
    return search_->find_split_package(debug_file, recorded_);
  }
  image::SourceRoot source_root(const ElfFile& code) const override {
    return source_root_.get([&] { return search_->find_source_root(code, recorded_); });
  }
  // A build id alone will not do: stripping keeps it, and some linkers give two programs the same.
  std::unique_ptr<const Index> index(std::string_view kind, const ElfFile& one, const ElfFile& other) const override {
    if (one.build_id().empty() || one.version().empty() || other.version().empty()) return nullptr;
    return search_->indexes().open(
        fmt::format("{} {} {} {}", kind, one.build_id().hex(), one.version(), other.version()));
  }
  void warn(const Error& loss) const override { search_->notes().warn(loss); }

 private:
  std::shared_ptr<const FileSearch> search_;
  RecordedFile recorded_;
  Lazy<image::SourceRoot> source_root_;
};

// Whatever has taken a deleted file's place can be used only if it proves to be the same.
std::string former_path(const RecordedFile& recorded) {
  std::string_view path = recorded.path;
  const bool can_prove = !recorded.build_id.empty() || !recorded.fingerprint.empty();
  if (can_prove && path.ends_with(deleted_mark)) path.remove_suffix(deleted_mark.size());
  return std::string(path);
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
  } else if (!holds_code(**at_path)) {
    error.why = "the file there is cut short or holds no code";
  } else if (recorded.build_id.empty()) {
    error.why = "the file there is not the build that ran";
  } else if ((*at_path)->build_id() == recorded.build_id) {
    error.why = "the file there is another program with the same build id";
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

FileSearch::FileSearch(const SearchOptions& options, Notes& notes)
    : options_(options),
      symfs_(options.symfs.substr(0, options.symfs.find_last_not_of('/') + 1)),
      archive_(symfs_.empty() && holds_archived_files(options.archive.get()) ? options.archive : nullptr),
      notes_(notes),
      cache_(options.buildid_dir),
      debuginfod_(notes) {
  if (std::error_code error; !symfs_.empty() && !std::filesystem::is_directory(symfs_, error)) {
    notes_.warn(
        {"cannot use --symfs " + symfs_, "it is not a directory", "give the root of the recorded machine's files"});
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
  const std::string installed = debug_file_path(id);
  Paths paths{rooted(installed)};
  if (has_own_root()) paths.push_back(installed);
  append_paths(paths, cached(id, CachedPart::debug));
  append_paths(paths, cached(id, CachedPart::elf));  // It may have been kept before it was stripped.
  return paths;
}

std::string FileSearch::container_of(int32_t pid) const {
  return has_own_root() || options_.is_recorded_elsewhere ? "" : container_root(pid);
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

// For a file of which the recording has no more than the path, as perf's has.
bool FileSearch::has_changed_since_recording(const RecordedFile& recorded) const {
  struct stat status{};
  if (has_own_root() || !options_.is_recorded_here || options_.recorded_until == 0 ||
      ::stat(recorded.path.c_str(), &status) != 0) {
    return false;
  }
  const bool is_another_file = recorded.inode != 0 && recorded.inode != status.st_ino;
  return nanoseconds_of(is_another_file ? status.st_ctim : status.st_mtim) > options_.recorded_until;
}

Result<FileSearch::File> FileSearch::find_code(const RecordedFile& recorded) const {
  const BuildId& id = recorded.build_id;
  const std::string path = former_path(recorded), place = rooted(path);
  Result<File> at_path =
      place.empty() ? fail({}, "it is not in the archive") : ElfFile::open(place, recorded.embedded_at);
  const bool may_be_it = at_path && (id.empty() || (*at_path)->build_id() == id) && holds_code(**at_path);
  if (recorded.fingerprint.empty() && id.empty()) {
    // Nothing could prove a file wrong, so that of a running container comes before ours.
    const std::string root = container_of(recorded.pid), inside = root.empty() ? "" : path_in_container(root, path);
    if (struct stat status{}; ::stat(inside.c_str(), &status) == 0 && status.st_ino == recorded.inode) {
      at_path = ElfFile::open(inside, recorded.embedded_at);
      if (at_path && holds_code(**at_path)) return at_path;
    } else if (may_be_it && !has_changed_since_recording(recorded)) {
      return at_path;
    }
    return Failure(explain_missing_code(recorded, at_path));
  }
  if (may_be_it && (recorded.fingerprint.empty() || image::fingerprint_of(**at_path) == recorded.fingerprint)) {
    return at_path;
  }
  if (File found = find_code_elsewhere(recorded, path, may_be_it ? *at_path : nullptr)) return found;
  return Failure(explain_missing_code(recorded, at_path));
}

// The very file if there is a copy of it, and otherwise one that differs only in having been stripped or not.
FileSearch::File FileSearch::find_code_elsewhere(const RecordedFile& recorded, const std::string& path,
                                                 File at_path) const {
  const BuildId &id = recorded.build_id, &wanted = recorded.fingerprint;
  Paths paths = cached(wanted, CachedPart::elf);
  append_paths(paths, cached(id, CachedPart::elf));
  if (const std::string root = container_of(recorded.pid); !root.empty())
    paths.push_back(path_in_container(root, path));
  if (has_own_root()) append_paths(paths, {rooted(fmt::format("/{}", base_name(path))), path});
  append_paths(paths, debug_files_by_id(id));

  File with_same_code;
  const auto is_very_file = [&](const File& file, bool is_vouched_for) {
    if (wanted.empty()) return true;
    const BuildId found = image::fingerprint_of(*file);
    if (!with_same_code && is_vouched_for && image::is_same_code(found, wanted)) with_same_code = file;
    return image::is_same_content(found, wanted);
  };
  const bool is_at_path = at_path && is_very_file(at_path, !id.empty() || !symfs_.empty());
  for (const std::string& each : paths) {
    const File file = ElfFile::open(each).value_or(nullptr);
    if (!file) continue;
    if ((id.empty() || file->build_id() == id) && holds_code(*file) && is_very_file(file, !id.empty())) return file;
    notes_.detail(fmt::format("passing over {}: it is not the build of {} that ran", each, path));
  }
  if (is_at_path) return at_path;
  if (with_same_code || id.empty()) return with_same_code;
  const File downloaded = debuginfod_.fetch(Debuginfod::Part::executable, id, path);
  return downloaded && is_very_file(downloaded, true) ? downloaded : with_same_code;
}

FileSearch::File FileSearch::find_debug_file(const ElfFile& code, const RecordedFile& recorded) const {
  const std::string path = former_path(recorded);
  std::vector<File> candidates;
  const auto consider = [&](const Paths& paths, bool shares_build_id, bool (*test)(const ElfFile&) = nullptr) {
    for (const std::string& each : paths) {
      const File file = each == code.path() ? nullptr : ElfFile::open(each).value_or(nullptr);
      if (!file) continue;
      if ((!test || test(*file)) && is_debug_file_of(*file, code, shares_build_id)) {
        candidates.push_back(file);
      } else {
        notes_.detail(fmt::format("passing over {}: it is damaged, or belongs to another build of {}", each, path));
      }
    }
  };
  consider(cached(recorded.fingerprint, CachedPart::debug), false);
  if (const std::string root = candidates.empty() ? container_of(recorded.pid) : ""; !root.empty()) {
    if (File own = find_debug_file_in(root, code, path)) candidates.push_back(std::move(own));
  }
  if (File own = best_debug_file(candidates, code); own && image::has_dwarf(*own)) return own;

  // Where two programs have the id, a file that was found by it must show by its code or its checksum whose it is.
  const bool can_tell = !recorded.shares_build_id || code.section(".gnu_debuglink");
  consider(debug_files_by_id(code.build_id()), recorded.shares_build_id, can_tell ? nullptr : holds_code);
  Paths by_name = debug_file_paths_by_name(code, path);
  if (!code.build_id().empty()) by_name.push_back(path);  // The build may have been put there unstripped since.
  for (std::string& each : by_name) each = rooted(each);
  consider(by_name, recorded.shares_build_id);
  return best_debug_file(candidates, code);
}

FileSearch::File FileSearch::download_debug_file(const ElfFile& code, const RecordedFile& recorded) const {
  const File file = debuginfod_.fetch(Debuginfod::Part::debug_info, code.build_id(), recorded.path);
  return file && is_debug_file_of(*file, code, recorded.shares_build_id) ? file : nullptr;
}

FileSearch::File FileSearch::find_split_package(const ElfFile& debug_file, const RecordedFile& recorded) const {
  const std::string path = former_path(recorded) + ".dwp", root = container_of(recorded.pid);
  Paths paths;
  if (!root.empty()) paths.push_back(path_in_container(root, path));
  append_paths(paths, {rooted(path), debug_file.path() + ".dwp", rooted("/usr/lib/debug" + path)});
  if (debug_file.path().ends_with(".debug"))
    paths.push_back(std::filesystem::path(debug_file.path()).replace_extension(".dwp"));
  for (const std::string& each : paths) {
    if (const auto file = ElfFile::open(each); file && (*file)->section(".debug_cu_index")) return *file;
  }
  return nullptr;
}

image::SourceRoot FileSearch::find_source_root(const ElfFile& code, const RecordedFile& recorded) const {
  const auto is_at = [&](const std::string& path) {
    const auto file = ElfFile::open(path);
    return file && image::is_same_content(image::fingerprint_of(**file), image::fingerprint_of(code));
  };
  const std::string path = former_path(recorded);
  std::string root = container_of(recorded.pid);
  if (!root.empty() && !is_at(path_in_container(root, path))) root.clear();  // Another process has the id.
  return {root, (recorded.is_foreign || !root.empty()) && !is_at(path)};
}

FileSearch::File FileSearch::find_supplement(const ElfFile& debug_file, const image::SupplementLink& link,
                                             int32_t pid) const {
  namespace fs = std::filesystem;
  std::error_code error;
  // A relative link counts from the real file, not from the link by build id that led to it.
  Paths paths{rooted(link.path), fs::canonical(debug_file.path(), error).parent_path() / link.path};
  append_paths(paths, debug_files_by_id(link.id));
  for (const std::string& path : paths) {
    if (const auto file = ElfFile::open(path); file && image::is_supplement(**file, link)) return *file;
  }
  if (const std::string root = container_of(pid); !root.empty()) {
    if (File file = find_supplement_in(root, debug_file.path(), link)) return file;
  }
  return debuginfod_.fetch(Debuginfod::Part::debug_info, link.id, link.path);
}

std::shared_ptr<const image::Image> FileSearch::make_image(File code, RecordedFile recorded,
                                                           std::optional<uint64_t> shift) const {
  notes_.detail(fmt::format("reading {} from {}", recorded.path, code->path()));
  auto source = std::make_unique<SearchedDebugSource>(shared_from_this(), std::move(recorded));
  return std::make_shared<image::ElfImage>(std::move(code), std::move(source), shift);
}

}  // namespace sonde::store
