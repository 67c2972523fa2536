#include "store/kernel_search.h"

#include <fmt/format.h>

#include "base/file.h"
#include "image/dwarf/debug_sections.h"
#include "image/elf/elf_symbols.h"
#include "image/kernel_core.h"
#include "kernel/symbols.h"
#include "perfdata/reading/archive_layout.h"
#include "store/borrowed_code.h"

namespace sonde::store {
namespace {

constexpr const char* no_kernel_symbols = "no symbols for the kernel";

std::string_view anchor_of(const RecordedKernel& kernel) {
  return kernel.anchor_symbol.empty() ? std::string_view("_text") : kernel.anchor_symbol;
}

// "[nf-nat]" is listed as "[nf_nat]".
std::string listed_name(const RecordedModule& module) {
  std::string name = module.name;
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string unpacked_path(const RecordedModule& module) {
  return module.file.path.substr(0, module.file.path.rfind(".ko")) + ".ko";
}

bool has_symbols_and_dwarf(const image::ElfFile& file) {
  return image::has_static_symbols(file) && image::has_dwarf(file);
}

}  // namespace

KernelSearch::KernelSearch(const SearchOptions& options, const FileSearch& files, kernel::Kernel& running)
    : vmlinux_(options.vmlinux),
      kallsyms_(options.kallsyms),
      ignores_vmlinux_(options.ignores_vmlinux),
      files_(files),
      running_(running) {
  if (options.archive && vmlinux_.empty() && kallsyms_.empty()) {
    vmlinux_ = options.archive->path_of(perfdata::archived::vmlinux);
    kallsyms_ = options.archive->path_of(perfdata::archived::kallsyms);
  }
  if (ignores_vmlinux_) vmlinux_.clear();
}

KernelSearch::Found KernelSearch::open_kernel(const RecordedKernel& kernel) const {
  if (!kallsyms_.empty()) return from_listing(kernel, given_listing());
  if (!vmlinux_.empty()) return open_given_vmlinux(kernel);
  if (const auto file = find_vmlinux(kernel)) return from_vmlinux(kernel, file);
  // A kept copy reads twenty times as fast as the kernel prints one. Without the anchor it may be another boot's.
  const Listing& kept = cached_listing(kernel.build_id);
  if (kept && raw(kernel.anchor_address) != 0) return from_listing(kernel, kept);
  Found found = from_running_kernel(kernel);
  if (found || ignores_vmlinux_) return found;
  // A vmlinux is hundreds of megabytes, so this is the last resort.
  const auto file = files_.debuginfod().fetch(Debuginfod::Part::debug_info, kernel.build_id, "the kernel");
  return file ? from_vmlinux(kernel, file) : found;
}

void KernelSearch::prefetch(const RecordedKernel& kernel) const {
  if (!kallsyms_.empty()) {
    given_listing();
  } else if (vmlinux_.empty() && !find_vmlinux(kernel) && !cached_listing(kernel.build_id)) {
    if (could_be_running(kernel)) live_listing();
  }
}

bool KernelSearch::could_be_running(const RecordedKernel& kernel) const {
  const BuildId live = live_build_id("/sys/kernel/notes");
  if (!kernel.build_id.empty() && !live.empty()) return kernel.build_id == live;
  return kernel.release.empty() || kernel.release == running_.release();
}

BuildId KernelSearch::live_build_id(const std::string& notes_path) const {
  return image::build_id_in_notes(as_bytes(running_.read_file(notes_path).value_or("")));
}

const KernelSearch::Listing& KernelSearch::given_listing() const {
  return given_listing_.get([this] { return read_listing_file(kallsyms_, files_.indexes()); });
}

const KernelSearch::Listing& KernelSearch::live_listing() const {
  return live_listing_.get([this] { return read_live_listing(running_, &files_.indexes()); });
}

const KernelSearch::Listing& KernelSearch::fresh_listing() const {
  return fresh_listing_.get([this] { return read_live_listing(running_, nullptr); });
}

const KernelSearch::Listing& KernelSearch::cached_listing(const BuildId& id) const {
  static const Listing none = fail(no_kernel_symbols);
  if (id.empty()) return none;  // A later record may still give the id.
  return cached_listing_.get([&]() -> Listing {
    for (const std::string& path : files_.cached(id, CachedPart::kallsyms)) {
      if (Listing listing = read_listing_file(path, files_.indexes())) return listing;
    }
    return fail(no_kernel_symbols);
  });
}

FileSearch::File KernelSearch::find_vmlinux(const RecordedKernel& kernel) const {
  if (kernel.build_id.empty() || ignores_vmlinux_) return nullptr;
  FileSearch::Paths paths = files_.debug_files_by_id(kernel.build_id);
  for (const char* place : {"/usr/lib/debug/boot/vmlinux-{}", "/usr/lib/debug/lib/modules/{}/vmlinux",
                            "/usr/lib/debug/boot/vmlinux-{}.debug", "/lib/modules/{}/build/vmlinux", "/boot/vmlinux-{}",
                            "/boot/vmlinux", "/vmlinux"}) {
    paths.push_back(files_.rooted(fmt::format(fmt::runtime(place), kernel.release)));
  }
  paths.emplace_back("vmlinux");
  return files_.first_match(paths, kernel.build_id, image::has_static_symbols);
}

KernelSearch::Found KernelSearch::open_given_vmlinux(const RecordedKernel& kernel) const {
  auto file = image::ElfFile::open(vmlinux_);
  if (!file) {
    return fail("cannot use -k " + vmlinux_, file.error().why,
                "give the uncompressed vmlinux of the kernel's debug package, not the vmlinuz that boots");
  }
  if (!kernel.build_id.empty() && (*file)->build_id() != kernel.build_id) {
    return fail("cannot use -k " + vmlinux_, fmt::format("it is not the build that ran ({})", kernel.build_id.hex()),
                "give that kernel's vmlinux, or leave out -k");
  }
  return from_vmlinux(kernel, *file);
}

// The kernel moves as a whole from boot to boot, so one known symbol places all the others.
Result<uint64_t> KernelSearch::shift_to(const RecordedKernel& kernel, std::optional<LinkAddress> anchor,
                                        const std::string& path) const {
  if (raw(kernel.anchor_address) == 0) {
    files_.notes().warn({"kernel symbols are right only if " + path + " is of the boot that was recorded",
                         "the recording does not say where the kernel was placed",
                         "record as root, or with kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1"});
    return 0;
  }
  if (anchor) return raw(*anchor) - raw(kernel.anchor_address);
  return fail("cannot use " + path, fmt::format("it lacks {}, the symbol that places the kernel", anchor_of(kernel)),
              kernel_symbols_remedy);
}

KernelSearch::Found KernelSearch::from_vmlinux(const RecordedKernel& kernel, const FileSearch::File& file) const {
  const uint64_t shift = SONDE_TRY(shift_to(kernel, image::address_of_symbol(*file, anchor_of(kernel)), file->path()));
  return files_.make_image(file, "vmlinux", shift);
}

KernelSearch::Found KernelSearch::from_listing(const RecordedKernel& kernel, const Listing& listing) const {
  const auto list = SONDE_TRY(listing);
  const uint64_t shift = SONDE_TRY(shift_to(kernel, list->address_of(anchor_of(kernel)), list->path()));
  files_.notes().detail("reading the kernel's symbols from " + list->path());
  return with_borrowed_code(list->image({}, shift, kernel.build_id),
                            [this, kernel] { return open_kernel_code(kernel); });
}

KernelSearch::Found KernelSearch::from_running_kernel(const RecordedKernel& kernel) const {
  if (!could_be_running(kernel)) {
    const std::string release = kernel.release.empty() ? "" : " (" + kernel.release + ")";
    return fail(no_kernel_symbols, "the recording is of another kernel" + release + " than the one that runs here",
                kernel_symbols_remedy);
  }
  const Listing& live = live_listing();
  if (!live) return fail(no_kernel_symbols, live.error().summary(), live.error().remedy);
  const bool same_place = (*live)->address_of(anchor_of(kernel)) == LinkAddress{raw(kernel.anchor_address)};
  const bool placed = raw(kernel.anchor_address) != 0;
  if (kernel.build_id.empty() && (placed ? !same_place : kernel.release.empty())) {
    return fail(no_kernel_symbols, "the recording has no build id for it, and nothing shows that it is of this boot",
                kernel_symbols_remedy);
  }
  return from_listing(kernel, live);
}

KernelSearch::Found KernelSearch::open_module(const RecordedKernel& kernel, const RecordedModule& module) const {
  const BuildId& id = module.file.build_id;
  const FileSearch::Paths paths = module_files(module);
  const auto find_code = [this, kernel, module] { return open_module_code(kernel, module); };
  const auto open = [&](const FileSearch::File& file) {
    const auto opened = files_.make_image(file, unpacked_path(module), 0);
    return holds_code(*file) ? opened : with_borrowed_code(opened, find_code);
  };
  const auto open_file = [&](bool (*test)(const image::ElfFile&)) {
    const auto file = id.empty() ? nullptr : files_.first_match(paths, id, test);
    return file ? open(file) : nullptr;
  };

  if (auto found = kallsyms_.empty() ? open_file(has_symbols_and_dwarf) : nullptr) return found;
  if (auto found = listed_module(kernel, module)) return with_borrowed_code(found, find_code);
  if (auto found = open_file(image::has_static_symbols)) return found;
  if (const auto file = files_.debuginfod().fetch(Debuginfod::Part::debug_info, id, module.name)) return open(file);
  return fail("no symbols for the kernel module " + module.name, "the build that ran is neither loaded nor installed",
              "point --symfs at the recorded machine's files, or --kallsyms at its /proc/kallsyms of that boot");
}

FileSearch::Paths KernelSearch::module_files(const RecordedModule& module) const {
  FileSearch::Paths paths = files_.debug_files_by_id(module.file.build_id);
  const std::string plain_path = unpacked_path(module);
  paths.push_back(files_.rooted("/usr/lib/debug" + plain_path));
  for (const char* suffix : {"", ".xz", ".zst", ".gz"}) paths.push_back(files_.rooted(plain_path + suffix));
  return paths;
}

Result<std::shared_ptr<const image::KernelCore>> KernelSearch::open_core(const RecordedKernel& kernel) const {
  if (!could_be_running(kernel)) return fail({}, "the recording is of another kernel than the one that runs here");
  auto core = image::KernelCore::open("/proc/kcore");
  if (!core) return fail({}, "/proc/kcore cannot be read (" + core.error().why + ")");
  if (!fresh_listing()) return fail({}, fresh_listing().error().summary());
  return std::make_shared<image::KernelCore>(*std::move(core));
}

KernelSearch::Found KernelSearch::open_kernel_code(const RecordedKernel& kernel) const {
  if (!vmlinux_.empty()) return open_given_vmlinux(kernel);
  if (const auto file = find_vmlinux(kernel); file && holds_code(*file)) return from_vmlinux(kernel, file);
  const auto core = open_core(kernel);
  if (core) {
    const image::Kallsyms& live = **fresh_listing();
    const uint64_t shift = SONDE_TRY(shift_to(kernel, live.address_of(anchor_of(kernel)), live.path()));
    return live.image({}, shift, kernel.build_id, *core);
  }
  if (Found kept = open_kept_code(kernel)) return kept;
  const auto file = ignores_vmlinux_
                        ? nullptr
                        : files_.debuginfod().fetch(Debuginfod::Part::debug_info, kernel.build_id, "the kernel");
  if (file) return from_vmlinux(kernel, file);
  return fail({}, "the kernel's vmlinux was not found, and " + core.error().why,
              "install the kernel's debug package, give its vmlinux with -k, or run as root on the recorded machine");
}

// See kept_kernel.h.
KernelSearch::Found KernelSearch::open_kept_code(const RecordedKernel& kernel) const {
  const auto file =
      files_.first_match(files_.cached(kernel.build_id, CachedPart::kernel_code), kernel.build_id, holds_code);
  if (!file) return fail({}, "the cache has no copy of the kernel's code");
  return from_vmlinux(kernel, file);
}

KernelSearch::Found KernelSearch::open_module_code(const RecordedKernel& kernel, const RecordedModule& module) const {
  const BuildId& id = module.file.build_id;
  const auto core = open_core(kernel);
  if (const auto start = core ? live_module_start(module) : std::nullopt) {
    return (*fresh_listing())->image(listed_name(module), raw(*start), id, *core);
  }
  auto file = id.empty() ? nullptr : files_.first_match(module_files(module), id, holds_code);
  if (!file) file = files_.debuginfod().fetch(Debuginfod::Part::executable, id, module.name);
  if (file) return files_.make_image(std::move(file), unpacked_path(module), 0);
  return fail({}, "the module's file was not found, and " + (core ? "it is no longer loaded" : core.error().why),
              "point --symfs at the recorded machine's files, or run as root there while the module is loaded");
}

// Modules move independently, so a list serves if it has the module at the recorded place, or provably the same build.
std::shared_ptr<const image::Image> KernelSearch::listed_module(const RecordedKernel& kernel,
                                                                const RecordedModule& module) const {
  const std::string name = listed_name(module);
  const BuildId& id = module.file.build_id;
  const auto in_place = [&](const Listing& list) {
    const bool found = list && (*list)->has_module_at(name, LinkAddress{raw(module.start)});
    return found ? (*list)->image(name, raw(module.start), id) : nullptr;
  };
  if (!kallsyms_.empty()) return in_place(given_listing());
  if (could_be_running(kernel)) {
    if (const auto start = live_module_start(module); start && live_listing()) {
      return (*live_listing())->image(name, raw(*start), id);
    }
  }
  return in_place(cached_listing(kernel.build_id));
}

std::optional<LinkAddress> KernelSearch::live_module_start(const RecordedModule& module) const {
  std::string name = listed_name(module);
  std::erase_if(name, [](char c) { return c == '[' || c == ']' || c == '/'; });
  for (const auto& [start, loaded] : kernel::modules_by_address(running_)) {
    if (loaded.name != name) continue;
    const BuildId& id = module.file.build_id;
    const bool same = id.empty() ? start == raw(module.start)
                                 : id == live_build_id("/sys/module/" + name + "/notes/.note.gnu.build-id");
    if (same) return LinkAddress{start};
  }
  return std::nullopt;
}

}  // namespace sonde::store
