#include "store/archive_contents.h"

#include <filesystem>

#include <fmt/format.h>

#include "base/text.h"
#include "image/dwarf/debug_sections.h"
#include "image/elf/elf_image.h"
#include "image/elf/fingerprint.h"
#include "image/jit/jit_dump.h"
#include "perfdata/reading/archive_layout.h"

namespace sonde::store {
namespace {

namespace archived = perfdata::archived;

// A path from a recording may hold "..", which must not lead out of the folder that someone unpacks into.
std::string member_path(std::string_view path) {
  return (std::filesystem::path("/") += path).lexically_normal().relative_path();
}

std::string rooted_member(std::string_view path) { return fmt::format("{}/{}", archived::root, member_path(path)); }

// Null unless the image is of an ELF file. It does not own the file: the recording does.
FileSearch::File elf_file_of(const image::Image& image) {
  const auto* elf = dynamic_cast<const image::ElfImage*>(&image);
  return elf ? FileSearch::File(std::shared_ptr<void>(), &elf->file()) : nullptr;
}

bool is_known_as(int fd, const BuildId& id) {
  const auto file = image::ElfFile::from_descriptor(fd, {});
  return file && ((*file)->build_id() == id || image::is_same_content(image::fingerprint_of(**file), id));
}

}  // namespace

ArchiveContents::ArchiveContents(const SearchOptions& options, Notes& notes)
    : files_(std::make_shared<FileSearch>(options, notes)) {}

void ArchiveContents::add_file(const RecordedFile& recorded, const image::Image& image) {
  const FileSearch::File code = elf_file_of(image);
  if (!code) return;
  const CachedPart part = recorded.path.starts_with("[vdso") ? CachedPart::vdso : CachedPart::elf;
  // The first file with an id, or else with a path, is where perf looks for it. Any other goes by its fingerprint.
  BuildId id = recorded.build_id;
  Content* content = id.empty() ? &by_member_[rooted_member(recorded.path)] : &by_id_[{id, part}];
  const bool is_taken = content->file && image::fingerprint_of(*content->file) != image::fingerprint_of(*code);
  if (!recorded.fingerprint.empty() && (is_taken || (id.empty() && recorded.path.ends_with(" (deleted)")))) {
    if (!content->file) by_member_.erase(rooted_member(recorded.path));
    id = recorded.fingerprint;
    content = &by_id_[{id, part}];
  }
  if (!content->file) *content = {recorded.path, code};
  add_debug_files(code, recorded, recorded.shares_build_id ? recorded.fingerprint : id);
}

void ArchiveContents::add_debug_files(const FileSearch::File& code, const RecordedFile& recorded,
                                      const BuildId& kept_as) {
  FileSearch::File debug = code;
  if (!image::has_dwarf(*code)) {
    debug = files_->find_debug_file(*code, recorded);
    if (!debug) debug = files_->download_debug_file(*code, recorded);
    if (!debug) return;
    const BuildId& id = kept_as.empty() ? code->build_id() : kept_as;
    Content& content =
        id.empty() ? by_member_[rooted_member(debug_file_path(recorded.path))] : by_id_[{id, CachedPart::debug}];
    content = {recorded.path, debug};
  }
  if (const FileSearch::File package = files_->find_split_package(*debug, recorded))
    by_member_[rooted_member(recorded.path + ".dwp")] = {recorded.path + ".dwp", package};
  const auto link = image::supplement_link(*debug);
  if (const auto shared = link && !link->id.empty() ? files_->find_supplement(*debug, *link, recorded.pid) : nullptr) {
    by_id_[{link->id, CachedPart::debug}] = {link->path, shared};
  }
}

void ArchiveContents::add_kernel(const RecordedKernel& kernel, const image::Image& image) {
  const FileSearch::File vmlinux = elf_file_of(image);
  if (!vmlinux) {
    add_listing(kernel, image.path(), false);
  } else if (kernel.build_id.empty()) {
    by_member_[std::string(archived::vmlinux)] = {"vmlinux", vmlinux};
  } else {
    add_file({std::string(kallsyms_name), kernel.build_id}, image);
  }
}

void ArchiveContents::add_module(const RecordedKernel& kernel, const RecordedFile& recorded,
                                 const image::Image& image) {
  if (elf_file_of(image)) {
    add_file(recorded, image);
  } else {
    add_listing(kernel, image.path(), true);
  }
}

// Any boot's list will do for the kernel itself, but a module is only in place in the list that named it.
void ArchiveContents::add_listing(const RecordedKernel& kernel, const std::string& path, bool has_modules) {
  const bool is_found_by_id = !kernel.build_id.empty() && raw(kernel.anchor_address) != 0;
  Content& content =
      is_found_by_id ? by_id_[{kernel.build_id, CachedPart::kallsyms}] : by_member_[std::string(archived::kallsyms)];
  if (has_modules || content.path.empty()) content = {std::string(kallsyms_name), nullptr, path};
}

void ArchiveContents::add_jit_file(const RecordedJitFile& recorded, const image::Image& image) {
  // Whatever lay under a map's name may be any file at all.
  if (image.symbols().empty()) return;
  if (recorded.kept_as().empty()) {
    by_member_[rooted_member(recorded.path)] = {recorded.path, nullptr, image.path()};
  } else {
    const std::string name = kept_jit_name(recorded.pid, image::is_jit_dump_path(recorded.path));
    by_id_[{recorded.kept_as(), CachedPart::jit}] = {name, nullptr, image.path()};
  }
}

Result<> ArchiveContents::write(TarWriter& tar, const std::string& member, const Content& content) {
  if (!content.file) return tar.add_file(member, content.path);
  SONDE_TRY(tar.add_bytes(member, content.file->bytes()));
  content.file->release_pages();
  return {};
}

Result<size_t> ArchiveContents::write_as_root(TarWriter& tar) const {
  const BuildIdCache cache{std::string(archived::cache)};
  for (const auto& [key, content] : by_id_) SONDE_TRY(write(tar, cache.path_of(key.first, key.second), content));
  for (const auto& [member, content] : by_member_) SONDE_TRY(write(tar, member, content));
  return by_id_.size() + by_member_.size();
}

Result<size_t> ArchiveContents::write_as_cache(TarWriter& tar) const {
  BuildId linked;
  std::string folder;
  for (const auto& [key, content] : by_id_) {
    const std::filesystem::path by_link = member_path(BuildIdCache("/").path_of(key.first, key.second));
    if (std::exchange(linked, key.first) != key.first) {
      folder = member_path(fmt::format("{}/{}", content.name, linked.hex()));
      SONDE_TRY(tar.add_link(by_link.parent_path(), "../../" + folder));
    }
    SONDE_TRY(write(tar, folder / by_link.filename(), content));
  }
  for (const auto& [member, content] : by_member_) {
    files_->notes().warn({"left out " + content.name, "the recording has no build id for it",
                          "'sonde archive -i FILE' packs the recording with all that it needs"});
  }
  return by_id_.size();
}

Result<size_t> add_to_cache(const Bundle& archive, const BuildIdCache& cache, Notes& notes) {
  const BuildIdCache packed{std::string(archived::cache)};
  size_t count = 0;
  for (const auto& [member, file] : archive.files()) {
    const std::filesystem::path folder = std::filesystem::path(member).parent_path();
    const auto id = BuildId::from_hex(folder.parent_path().filename().string() + folder.filename().string());
    for (const CachedPart part :
         {CachedPart::elf, CachedPart::debug, CachedPart::vdso, CachedPart::kallsyms, CachedPart::jit}) {
      if (!id || member != packed.path_of(*id, part)) continue;
      const bool is_code = part == CachedPart::elf || part == CachedPart::vdso;
      if (is_code && !is_known_as(file.get(), *id)) {
        notes.warn({"passed over " + member, "it is damaged, or not the build that its name says"});
        continue;
      }
      SONDE_TRY(cache.add_file(file.get(), part == CachedPart::kallsyms ? kallsyms_name : "[archive]", *id, part));
      ++count;
    }
  }
  return count;
}

}  // namespace sonde::store
