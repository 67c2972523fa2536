#include "capture/heap/preloading.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/draft_file.h"
#include "base/text.h"
#include "embedded/heap_shim.h"
#include "image/elf/elf_symbols.h"
#include "image/elf/elf_tables.h"
#include "probe/program_path.h"

namespace sonde::capture {
namespace {

bool exports_symbol(const image::ElfFile& file, std::string_view name) {
  const image::ElfSymbols symbols(file, file.section_of_type(SHT_DYNSYM));
  for (size_t index = 0; index < symbols.size(); ++index) {
    if (const image::ElfSymbol symbol = symbols[index]; symbol.section && symbol.name == name) return true;
  }
  return false;
}

bool gains_privileges(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return false;
  return ((status.st_mode & S_ISUID) && status.st_uid != ::getuid()) ||
         ((status.st_mode & S_ISGID) && status.st_gid != ::getgid()) ||
         (::getuid() != 0 && ::getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

// Nobody else can replace what is in it, and code can be loaded from it.
bool is_fit_for_shim(const std::string& folder) {
  if (::mkdir(folder.c_str(), 0755) == 0) ::chmod(folder.c_str(), 0755);
  struct stat status{};
  struct statvfs mount{};
  return folder.find_first_of(" :") == std::string::npos && ::lstat(folder.c_str(), &status) == 0 &&
         S_ISDIR(status.st_mode) && status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
         ::statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0;
}

bool write_shim(const std::string& path) {
  if (read_file(path) == embedded::heap_shim) return true;
  auto draft = DraftFile::create(path, 0644);
  return draft && ::fchmod(draft->fd(), 0644) == 0 && write_fully(draft->fd(), as_bytes(embedded::heap_shim)) &&
         draft->replace(path);
}

}  // namespace

Result<> check_takes_shim(const std::string& program, Notes& notes) {
  const auto found = probe::find_program_path(program, std::nullopt);
  const auto opened = found ? image::ElfFile::open(found->path) : Failure(found.error());
  if (!opened) return {};  // A script, or something that exec will explain.
  const image::ElfFile& file = **opened;
  const std::string what = fmt::format("cannot see the allocations of '{}'", printable(program));
  const std::string by_probes = "start it yourself, and as root run 'sonde record --heap -p PID'";
  const std::string by_faults = "'sonde record -g -e page-faults' shows where it first touches memory";
  const bool is_go = file.section(".go.buildinfo") || file.section(".gopclntab");
  const bool is_static = std::ranges::count(file.segments(), PT_INTERP, &image::Segment::type) == 0 &&
                         !base_name(found->path).starts_with("ld-");
  if (is_go) {
    const Error error{what, "it is a Go program, which has a heap of its own",
                      "use Go's heap profile: go doc runtime/pprof"};
    if (is_static) return Failure(error);
    notes.warn({"only the allocations of C code will be seen", error.why, error.remedy});
  }
  if (!file.is_64_bit()) return fail(what, "it is a 32-bit program", by_faults);
  if (is_static)
    return fail(what, "it is statically linked, so no library can be preloaded",
                "link it dynamically, or " + by_probes);
  if (gains_privileges(found->path))
    return fail(what, "it is set-user-ID or has capabilities, so no library can be preloaded", by_probes);
  if (exports_symbol(file, "malloc"))
    return fail(what, "it has its own malloc linked in", "link the allocator dynamically, or " + by_probes);
  for (const std::string_view own : {"_rjem_malloc", "_rjem_mallocx", "je_malloc", "mi_malloc", "mi_malloc_aligned"}) {
    if (!image::address_of_symbol(file, own)) continue;
    notes.warn({"the program's own allocator will show only as the large mappings that it makes",
                fmt::format("it has {} linked in", own), "build it with the system's allocator"});
    break;
  }
  return {};
}

Result<std::string> install_shim(const std::string& private_folder) {
  const std::string name = fmt::format("libsonde-heap-{:016x}.so", std::hash<std::string_view>()(embedded::heap_shim));
  // The first two can be read by children that become another user.
  for (const std::string& folder :
       {fmt::format("/var/tmp/sonde-{}", ::geteuid()), fmt::format("/tmp/sonde-{}", ::geteuid()), private_folder}) {
    if (std::string path = fmt::format("{}/{}", folder, name); is_fit_for_shim(folder) && write_shim(path)) return path;
  }
  return fail("cannot write the library that --heap preloads",
              "neither /var/tmp, /tmp nor the build-id cache can hold code", "name another folder with --buildid-dir");
}

void add_shim_variables(const std::string& shim_path, std::map<std::string, std::string>& environment) {
  const auto put_first = [&](const char* name, const std::string& value) {
    const char* own = std::getenv(name);
    environment[name] = own && *own ? fmt::format("{}:{}", value, own) : value;
  };
  put_first("LD_PRELOAD", shim_path);
  put_first("ASAN_OPTIONS", "verify_asan_link_order=0");  // Or it refuses to start behind another library.
  if (!std::getenv("PYTHONMALLOC")) environment["PYTHONMALLOC"] = "malloc";  // Or small objects come from pools.
}

}  // namespace sonde::capture
