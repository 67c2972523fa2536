#include "store/source_files.h"

#include <filesystem>

#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "store/containers.h"

namespace sonde::store {
namespace {

// Debug info can name any file at all.
constexpr uintmax_t largest_source = 256 << 20;

// "b/c" for "/a/b/c" or "a/b/c". Empty once there is only a name.
std::string_view without_first_folder(std::string_view path) {
  const size_t slash = path.find('/', path.find_first_not_of('/'));
  return slash == std::string_view::npos ? std::string_view() : path.substr(slash + 1);
}

// Packages and archives keep only whole seconds.
bool is_written_later(const std::string& source, const std::string& binary) {
  std::error_code no_source, no_binary;
  const auto written = std::filesystem::last_write_time(source, no_source);
  const auto built = std::filesystem::last_write_time(binary, no_binary);
  if (no_source || no_binary) return false;
  const bool is_rounded = built == std::chrono::floor<std::chrono::seconds>(built);
  return written > built + std::chrono::seconds(is_rounded ? 1 : 0);
}

Result<std::string> read_source_text(const std::string& path) {
  SONDE_TRY(open_regular_file(path));
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (size > largest_source) return fail({}, "it is too large to be source code");
  // The files of procfs have no size, and reading some of them never ends.
  return size == 0 ? std::string() : read_file(path);
}

// By the name that its links lead to. C++'s own headers and scripts that are commands have no ending.
bool looks_like_code(const std::string& path, std::string_view text) {
  constexpr std::string_view endings =
      " .adb .ads .asm .c .c++ .cc .cjs .clj .cpp .cppm .cs .cts .cu .cuh .cxx .d .def .di .erb .f .f03 .f08 .f77 .f90"
      " .f95 .for .go .groovy .h .h++ .hh .hpp .hs .hxx .inc .inl .ipp .ixx .java .jl .js .jsx .kt .l .ll .lua .m .mjs"
      " .ml .mm .mts .nim .odin .pas .php .phtml .pp .pxd .pxi .py .pyx .rake .rb .rs .ru .s .scala .swift .tcc .tpp"
      " .ts .tsx .v .y .yy .zig ";
  std::error_code ignored;
  const std::filesystem::path real = std::filesystem::canonical(path, ignored);
  const std::string ending = lower_case((real.empty() ? std::filesystem::path(path) : real).extension().string());
  if (ending.empty()) return text.starts_with("#!") || real.string().find("/include/") != std::string::npos;
  return endings.find(" " + ending + " ") != std::string_view::npos;
}

}  // namespace

SourceFile::SourceFile(std::string path, std::string text, bool is_newer_than_binary)
    : path_(std::move(path)), text_(std::move(text)), is_newer_than_binary_(is_newer_than_binary) {
  if (!text_.empty() && text_.back() != '\n') text_ += '\n';
  starts_.push_back(text_.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  while (starts_.back() < text_.size()) starts_.push_back(text_.find('\n', starts_.back()) + 1);
}

std::string_view SourceFile::line(size_t number) const {
  if (number == 0 || number > line_count()) return {};
  std::string_view text(text_.data() + starts_[number - 1], starts_[number] - starts_[number - 1] - 1);
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

Result<const SourceFile*> SourceFiles::find(std::string_view path, const std::string& binary_path, const BuildId& id,
                                            const image::SourceRoot& root) const {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = known_.try_emplace({std::string(path), binary_path, root.container, root.is_foreign});
  if (is_new) known->second = read(path, binary_path, id, root);
  if (!known->second) return Failure(known->second.error());
  return known->second->get();
}

std::vector<std::string> SourceFiles::places_of(std::string_view path, const std::string& binary_path,
                                                const image::SourceRoot& root) const {
  std::vector<std::string> places;
  if (!options_.prefix.empty()) {
    std::string_view tail = path.substr(path.starts_with('/') ? 1 : 0);
    for (unsigned left = options_.prefix_strip; left > 0 && !without_first_folder(tail).empty(); --left) {
      tail = without_first_folder(tail);
    }
    places.push_back(std::filesystem::path(options_.prefix) / tail);
  }
  if (!options_.folder.empty()) {
    for (std::string_view tail = path; !tail.empty(); tail = without_first_folder(tail)) {
      places.push_back(fmt::format("{}/{}", options_.folder, tail.substr(tail.starts_with('/') ? 1 : 0)));
    }
  }
  if (!options_.symfs.empty()) places.push_back(fmt::format("{}/{}", options_.symfs, path));
  if (!root.container.empty()) places.push_back(path_in_container(root.container, std::string(path)));
  if (root.is_foreign) return places;
  places.emplace_back(path);
  if (!path.starts_with('/')) places.push_back(std::filesystem::path(binary_path).parent_path() / path);
  return places;
}

SourceFiles::Found SourceFiles::read(std::string_view path, const std::string& binary_path, const BuildId& id,
                                     const image::SourceRoot& root) const {
  const std::vector<std::string> places = places_of(path, binary_path, root);
  std::string why;
  for (const std::string& place : places) {
    Result<std::string> text = read_source_text(place);
    if (text && options_.only_code && !looks_like_code(place, *text))
      return fail(fmt::format("the file {} is not shown", place), "its name is not that of source code",
                  "if you trust the recording, `sonde annotate` shows it");
    if (text) return std::make_unique<SourceFile>(place, *std::move(text), is_written_later(place, binary_path));
    if (why.empty()) why = text.error().why;
  }
  if (const auto downloaded = debuginfod_.fetch_source(id, path)) {
    if (auto text = read_source_text(*downloaded)) {
      return std::make_unique<SourceFile>(*downloaded, *std::move(text), false);
    }
  }
  if (root.is_foreign) {
    return fail(fmt::format("the source file {} is missing", path),
                "the program ran in a container, which is gone or lacks that file",
                "say where the sources are with --prefix and --prefix-strip; --prefix / means this machine's own");
  }
  return fail("the source file " + places.front() + " is missing", why,
              "if the sources are elsewhere, say where with --prefix and --prefix-strip");
}

Error explain_newer_source(const SourceFile& file, std::string_view binary_path) {
  return {fmt::format("the source file {} is newer than {}", file.path(), base_name(binary_path)),
          "its lines may not be those that were compiled", "rebuild, or restore the source that was built"};
}

}  // namespace sonde::store
