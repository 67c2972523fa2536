#include "store/image_store.h"

#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "image/jit/jit_dump.h"
#include "image/jit/perf_map.h"
#include "image/vdso.h"
#include "store/jit_search.h"
#include "store/kernel_search.h"

namespace sonde::store {
namespace {

bool is_packaged(std::string_view path) {
  if (path.starts_with("/usr/local/")) return false;
  return path.starts_with("/usr/") || path.starts_with("/lib") || path.starts_with("/bin/") ||
         path.starts_with("/sbin/");
}

}  // namespace

class ImageStore::State {
 public:
  State(const SearchOptions& options, Notes& notes, kernel::Kernel* given)
      : real_kernel(given ? nullptr : kernel::make_real_kernel()),
        running(given ? *given : *real_kernel),
        files(std::make_shared<FileSearch>(options, notes)),
        kernels(options, *files, running) {}

  std::unique_ptr<kernel::Kernel> real_kernel;
  kernel::Kernel& running;
  std::shared_ptr<const FileSearch> files;
  KernelSearch kernels;
  std::jthread prefetcher;
};

ImageStore::ImageStore(const SearchOptions& options, Notes& notes, kernel::Kernel* running)
    : state_(std::make_unique<State>(options, notes, running)) {}

ImageStore::~ImageStore() = default;

ImageStore::Found ImageStore::open_file(const RecordedFile& file) {
  if (file.path.starts_with("[vdso")) return open_vdso({}, file);
  return state_->files->make_image(SONDE_TRY(state_->files->find_code(file)), file);
}

FileOffset ImageStore::find_embedded(const std::string& path, FileOffset mapped) {
  return image::find_embedded_elf(state_->files->rooted(path), mapped);
}

ImageStore::Found ImageStore::open_descriptor(int fd, const RecordedFile& file) {
  return state_->files->make_image(SONDE_TRY(image::ElfFile::from_descriptor(fd, file.path)), file);
}

Notes& ImageStore::notes() const { return state_->files->notes(); }

ImageStore::Found ImageStore::open_vdso(const RecordedKernel& kernel, const RecordedFile& file) {
  const FileSearch& files = *state_->files;
  const BuildId& id = file.build_id;
  if (const auto copy = image::ElfFile::open(files.rooted("/" + file.path));
      copy && id.empty() && files.has_own_root()) {
    return files.make_image(*copy, file.path);
  }
  if (const auto own = image::open_own_vdso()) {
    const bool same = id.empty() ? file.path == image::vdso_name && state_->kernels.could_be_running(kernel)
                                 : id == (*own)->build_id();
    if (same) return files.make_image(*own, file.path);
  }
  auto kept = files.first_match(files.cached(id, CachedPart::vdso), id, holds_code);
  if (!kept) kept = files.first_match(files.debug_files_by_id(id), id, holds_code);
  if (kept) return files.make_image(kept, file.path);
  return fail("no symbols for " + file.path, "it belongs to another kernel than the one that runs here",
              "copy the recorded machine's ~/.debug, and name the copy with --buildid-dir");
}

ImageStore::Found ImageStore::open_kernel(const RecordedKernel& kernel) { return state_->kernels.open_kernel(kernel); }

ImageStore::Found ImageStore::open_module(const RecordedKernel& kernel, const RecordedModule& module) {
  return state_->kernels.open_module(kernel, module);
}

ImageStore::Found ImageStore::open_perf_map(const RecordedJitFile& map) {
  const std::string path = SONDE_TRY(find_jit_file(*state_->files, map));
  return path.empty() ? nullptr : image::open_perf_map(path, notes());
}

Result<UniqueFd> ImageStore::open_growing_jit_file(const RecordedJitFile& file) {
  const std::string path = SONDE_TRY(find_jit_file(*state_->files, file));
  return path.empty() ? UniqueFd() : open_regular_file(path);
}

ImageStore::Found ImageStore::open_jit_dump(const RecordedJitFile& dump) {
  const auto found =
      find_jit_file(*state_->files, dump).and_then([](const std::string& path) { return image::JitDump::open(path); });
  // No frame will lead to a dump that cannot be read, so nobody else would tell.
  if (!found) state_->files->notes().warn(found.error());
  if (const auto cut = found ? (*found)->cut() : std::nullopt; cut && raw(cut->end) == UINT64_MAX) {
    state_->files->notes().warn({fmt::format("the last samples of process {} may have no names", dump.pid),
                                 dump.path + " ends inside a record, which may have replaced any function",
                                 "let the runtime exit normally, so that it finishes the file"});
  }
  return found;
}

const SearchOptions& ImageStore::options() const { return state_->files->options(); }

void ImageStore::prefetch_kernel(const RecordedKernel& kernel) {
  state_->prefetcher = std::jthread([&kernels = state_->kernels, kernel] { kernels.prefetch(kernel); });
}

Error explain_stripped_files(std::span<const std::string> recorded_paths) {
  std::vector<std::string_view> remedies;
  if (std::ranges::any_of(recorded_paths, is_packaged)) {
    remedies.emplace_back("install the debug symbols (-dbgsym, -dbg or -debuginfo packages)");
    if (!Debuginfod::is_configured()) remedies.emplace_back("set DEBUGINFOD_URLS to your distribution's server");
  }
  if (!std::ranges::all_of(recorded_paths, is_packaged)) {
    remedies.emplace_back("give an unstripped copy or a debug file to `sonde buildid-cache --add`");
  }
  return {fmt::format("some functions have no names in {}", fmt::join(recorded_paths, ", ")),
          recorded_paths.size() == 1 ? "it is stripped" : "they are stripped",
          fmt::to_string(fmt::join(remedies, ", or "))};
}

}  // namespace sonde::store
