#include "store/debuginfod.h"

#include <dlfcn.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>

#include <elfutils/debuginfod.h>
#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"

namespace sonde::store {
namespace {

using DownloadClock = std::chrono::steady_clock;

constexpr uint64_t default_patience_seconds = 15;

std::string_view environment_setting(const char* name) {
  const char* value = std::getenv(name);
  return trim(value ? value : "");
}

class Download {
 public:
  Download(Notes& notes, std::string_view name) : notes_(notes), name_(name) {}

  // False once nothing has arrived for too long.
  bool keep_going(long done, long total) {
    const auto now = DownloadClock::now();
    if (total > 0 && done != done_) last_arrival_ = now;
    done_ = done;
    if (now >= next_status_) {
      next_status_ = now + std::chrono::milliseconds(200);
      notes_.status(total > 0 ? fmt::format("downloading symbols for {}: {} of {} MB", name_, done >> 20, total >> 20)
                              : fmt::format("asking debuginfod for the symbols of {}", name_));
    }
    timed_out_ = patience_.count() > 0 && now - last_arrival_ > patience_;
    return !timed_out_;
  }

  bool timed_out() const { return timed_out_; }

 private:
  Notes& notes_;
  std::string_view name_;
  std::chrono::seconds patience_{
      parse_signed(environment_setting("DEBUGINFOD_TIMEOUT")).value_or(default_patience_seconds)};
  DownloadClock::time_point last_arrival_ = DownloadClock::now();
  DownloadClock::time_point next_status_ = last_arrival_ + std::chrono::milliseconds(400);
  long done_ = 0;
  bool timed_out_ = false;
};

// The progress callback has no argument of ours, and runs on the thread that asked.
thread_local Download* current_download = nullptr;

}  // namespace

// Loaded on demand, as it brings curl and some thirty other libraries with it.
struct Debuginfod::Library {
  template <typename Function>
  Function* find(const char* name) const {
    return handle ? reinterpret_cast<Function*>(::dlsym(handle, name)) : nullptr;
  }

  void* handle = ::dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
  decltype(debuginfod_begin)* begin = find<decltype(debuginfod_begin)>("debuginfod_begin");
  decltype(debuginfod_end)* end = find<decltype(debuginfod_end)>("debuginfod_end");
  decltype(debuginfod_set_progressfn)* watch = find<decltype(debuginfod_set_progressfn)>("debuginfod_set_progressfn");
  decltype(debuginfod_find_debuginfo)* debug_info =
      find<decltype(debuginfod_find_debuginfo)>("debuginfod_find_debuginfo");
  decltype(debuginfod_find_executable)* executable =
      find<decltype(debuginfod_find_executable)>("debuginfod_find_executable");
  decltype(debuginfod_find_source)* source = find<decltype(debuginfod_find_source)>("debuginfod_find_source");
};

bool Debuginfod::is_configured() { return !environment_setting("DEBUGINFOD_URLS").empty(); }

template <typename Find>
std::optional<std::string> Debuginfod::download(const BuildId& id, std::string_view name, Find find) const {
  if (id.empty() || !is_configured()) return std::nullopt;
  const Library& library = *library_.get([] { return std::make_shared<Library>(); });
  debuginfod_client* client = library.begin ? library.begin() : nullptr;
  if (!client) {
    notes_.warn({"cannot use DEBUGINFOD_URLS", "libdebuginfod could not be loaded", "install libdebuginfod1"});
    return std::nullopt;
  }
  // After a failure, whatever is already in the library's cache is still of use.
  const bool cache_only = unreachable_;
  Download progress(notes_, base_name(name));
  current_download = cache_only ? nullptr : &progress;
  library.watch(client, [](debuginfod_client*, long done, long total) {
    return current_download && current_download->keep_going(done, total) ? 0 : 1;
  });
  char* path = nullptr;
  const int result = find(library, client, reinterpret_cast<const unsigned char*>(id.hex().c_str()), &path);
  current_download = nullptr;
  library.end(client);
  notes_.status({});
  if (result < 0) {
    if (!cache_only) report_failure(progress.timed_out() ? ETIME : -result, name);
    return std::nullopt;
  }
  const UniqueFd fd(result);
  const std::unique_ptr<char, decltype(&std::free)> owned_path(path, std::free);
  return path;
}

std::shared_ptr<const image::ElfFile> Debuginfod::fetch(Part part, const BuildId& id, std::string_view name) const {
  const auto path = download(id, name, [part](const Library& library, auto* client, auto* hex, char** place) {
    return (part == Part::executable ? library.executable : library.debug_info)(client, hex, 0, place);
  });
  if (!path) return nullptr;
  const auto file = image::ElfFile::open(*path);
  if (file && (*file)->build_id() == id) return *file;
  notes_.warn({fmt::format("cannot use what debuginfod sent for {}", name), "it is damaged or of another build",
               fmt::format("remove {}, and check DEBUGINFOD_URLS", *path)});
  return nullptr;
}

std::optional<std::string> Debuginfod::fetch_source(const BuildId& id, std::string_view path) const {
  if (!path.starts_with('/')) return std::nullopt;  // The protocol has no way to ask for others.
  return download(id, path, [path](const Library& library, auto* client, auto* hex, char** place) {
    return library.source(client, hex, 0, std::string(path).c_str(), place);
  });
}

void Debuginfod::report_failure(int error_number, std::string_view name) const {
  if (error_number == ENOENT) {
    notes_.detail(fmt::format("no debuginfod server has the symbols of {}", name));
  } else if (!unreachable_.exchange(true)) {
    notes_.warn({fmt::format("cannot download symbols from {}", environment_setting("DEBUGINFOD_URLS")),
                 error_number == ETIME ? "it did not answer in time" : errno_text(error_number),
                 "raise DEBUGINFOD_TIMEOUT (in seconds), or unset DEBUGINFOD_URLS to work without it"});
  }
}

}  // namespace sonde::store
