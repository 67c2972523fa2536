#include "store/debuginfod.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <elfutils/debuginfod.h>
#include <fmt/format.h>

#include "base/file.h"
#include "base/shared_library.h"
#include "base/text.h"

namespace sonde::store {
namespace {

// libdebuginfod takes its servers, its cache and its patience only from the environment. While one of these lives, the
// environment has its settings. Threads with other settings wait for their turn.
class DebuginfodSettings {
 public:
  explicit DebuginfodSettings(std::vector<std::string> settings);  // Each is NAME=VALUE.
  DebuginfodSettings(const DebuginfodSettings&) = delete;
  DebuginfodSettings& operator=(const DebuginfodSettings&) = delete;
  ~DebuginfodSettings();

  // As the user set it, trimmed. Empty if it is not set.
  static std::string of_user(std::string_view name);
};

// setenv may free the array that another thread's getenv is walking. So a whole array is swapped in, and none is freed.
struct SwappedEnvironment {
  std::mutex mutex;
  std::condition_variable is_free;
  int users = 0;
  char** original = nullptr;
  std::vector<std::string> settings;
  std::set<std::string> kept_texts;
  std::set<std::vector<const char*>> kept_arrays;
};

SwappedEnvironment& swapped_environment() {
  static SwappedEnvironment environment;
  return environment;
}

std::string_view name_of_setting(std::string_view setting) { return take_until(setting, '='); }

DebuginfodSettings::DebuginfodSettings(std::vector<std::string> settings) {
  SwappedEnvironment& state = swapped_environment();
  std::unique_lock lock(state.mutex);
  state.is_free.wait(lock, [&] { return state.users == 0 || state.settings == settings; });
  if (state.users++ > 0) return;

  std::vector<const char*> array;
  for (char** entry = environ; entry && *entry; ++entry) {
    if (std::ranges::count(settings, name_of_setting(*entry), name_of_setting) == 0) array.push_back(*entry);
  }
  for (const std::string& setting : settings) array.push_back(state.kept_texts.insert(setting).first->c_str());
  array.push_back(nullptr);
  state.settings = std::move(settings);
  state.original = std::exchange(environ, const_cast<char**>(state.kept_arrays.insert(array).first->data()));
}

DebuginfodSettings::~DebuginfodSettings() {
  SwappedEnvironment& state = swapped_environment();
  const std::lock_guard lock(state.mutex);
  if (--state.users > 0) return;
  environ = state.original;
  state.is_free.notify_all();
}

std::string DebuginfodSettings::of_user(std::string_view name) {
  SwappedEnvironment& state = swapped_environment();
  const std::lock_guard lock(state.mutex);
  for (char** entry = state.users > 0 ? state.original : environ; entry && *entry; ++entry) {
    std::string_view value = *entry;
    if (take_until(value, '=') == name) return std::string(trim(value));
  }
  return {};
}

using DownloadClock = std::chrono::steady_clock;

constexpr uint64_t default_patience_seconds = 15;

// The library looks in its cache only if it has a server. This one has nothing, and is not on the network.
constexpr std::string_view no_server = "file:///dev/null";

std::string configured_servers() { return DebuginfodSettings::of_user("DEBUGINFOD_URLS"); }

// As debuginfod-client-config(7) gives it.
std::filesystem::path library_cache() {
  if (std::string chosen = DebuginfodSettings::of_user("DEBUGINFOD_CACHE_PATH"); !chosen.empty()) return chosen;
  const std::string home = DebuginfodSettings::of_user("HOME"), caches = DebuginfodSettings::of_user("XDG_CACHE_HOME");
  std::string older = home + "/.debuginfod_client_cache";
  if (std::error_code error; std::filesystem::is_directory(older, error)) return older;
  return (caches.empty() ? home + "/.cache" : caches) + "/debuginfod_client";
}

// An empty file in the cache says that no server has it, and the library leaves one also where none gave that answer.
void forget_miss(const BuildId& id, std::string_view part) {
  std::error_code error, ignored;
  for (std::filesystem::directory_iterator at(library_cache() / id.hex(), error), end; !error && at != end;
       at.increment(error)) {
    const std::string name = at->path().filename();
    const bool is_of_part = part == "source" ? name.starts_with(part) : name == part;
    if (is_of_part && at->file_size(ignored) == 0) std::filesystem::remove(at->path(), ignored);
  }
}

// Such code was made on the recorded machine, so no server can have it.
bool is_generated_file(std::string_view path) {
  return base_name(path).starts_with("jitted-") || path.starts_with("/memfd:");
}

class Download {
 public:
  Download(Notes& notes, std::string_view name, bool wants_content)
      : notes_(notes), name_(name), wants_content_(wants_content) {}

  // False once nothing has arrived for too long. Until a server `is_sending`, the library counts its turns in `done`.
  bool keep_going(bool is_sending, long done, long total) {
    const auto now = DownloadClock::now();
    if (is_sending && (done != done_ || !is_found_)) last_arrival_ = now;
    done_ = done;
    is_found_ = is_sending;
    if (now >= next_status_) {
      next_status_ = now + std::chrono::milliseconds(200);
      const std::string whole = total > 0 ? fmt::format(" of {}", total >> 20) : "";
      notes_.status(is_sending ? fmt::format("downloading symbols for {}: {}{} MB", name_, done >> 20, whole)
                               : fmt::format("asking debuginfod for the symbols of {}", name_));
    }
    timed_out_ = patience_.count() > 0 && now - last_arrival_ > patience_;
    return !timed_out_ && (wants_content_ || !is_found_);
  }

  bool timed_out() const { return timed_out_; }
  bool is_found() const { return is_found_; }

 private:
  Notes& notes_;
  std::string_view name_;
  bool wants_content_;
  std::chrono::seconds patience_{
      parse_signed(DebuginfodSettings::of_user("DEBUGINFOD_TIMEOUT")).value_or(default_patience_seconds)};
  DownloadClock::time_point last_arrival_ = DownloadClock::now();
  DownloadClock::time_point next_status_ = last_arrival_ + std::chrono::milliseconds(400);
  long done_ = 0;
  bool is_found_ = false;
  bool timed_out_ = false;
};

// The progress callback has no argument of ours, and runs on the thread that asked.
thread_local std::function<bool(debuginfod_client*, long, long)> on_progress;

// Loaded on demand, as it brings curl and some thirty other libraries with it.
struct Libdebuginfod : SharedLibrary {
  Libdebuginfod() : SharedLibrary({DEBUGINFOD_SONAME}, "libdebuginfod1") {}
  SONDE_IMPORT(begin, debuginfod_begin);
  SONDE_IMPORT(end, debuginfod_end);
  SONDE_IMPORT(watch, debuginfod_set_progressfn);
  SONDE_IMPORT(sender, debuginfod_get_url);
  SONDE_IMPORT(add_header, debuginfod_add_http_header);
  SONDE_IMPORT(debug_info, debuginfod_find_debuginfo);
  SONDE_IMPORT(executable, debuginfod_find_executable);
  SONDE_IMPORT(source, debuginfod_find_source);
};

}  // namespace

struct Debuginfod::Request {
  const BuildId& id;
  std::string_view part;  // As the protocol names it.
  std::string name;       // For messages. Of a source file, its path.
  std::string servers;
  std::string scratch_cache;  // Set to ask only whether a server has the file, whatever has been cached.

  int send(const Libdebuginfod& library, debuginfod_client* client, char** place) const {
    const std::string text = id.hex();
    const auto* hex = reinterpret_cast<const unsigned char*>(text.c_str());
    if (part == "source") return library.source(client, hex, 0, name.c_str(), place);
    return (part == "executable" ? library.executable : library.debug_info)(client, hex, 0, place);
  }
};

bool Debuginfod::is_configured() { return !configured_servers().empty(); }

std::optional<std::string> Debuginfod::download(const Request& request) const {
  const auto loaded = load_library<Libdebuginfod>("cannot use DEBUGINFOD_URLS");
  if (!loaded) {
    notes_.warn(loaded.error());
    return std::nullopt;
  }
  const Libdebuginfod& library = **loaded;
  const std::unique_ptr<debuginfod_client, decltype(library.end)> client(library.begin(), library.end);
  if (!client) return std::nullopt;
  // After a failure, whatever is already in the library's cache is still of use.
  const bool cache_only = unreachable_ || request.servers.empty(), wants_content = request.scratch_cache.empty();
  // The library's own time-out would also end a download that is slow but steady.
  std::vector<std::string> wanted = {fmt::format("DEBUGINFOD_URLS={}", cache_only ? no_server : request.servers),
                                     "DEBUGINFOD_TIMEOUT=0"};
  if (!wants_content) wanted.push_back("DEBUGINFOD_CACHE_PATH=" + request.scratch_cache);
  const DebuginfodSettings settings(std::move(wanted));

  Download progress(notes_, base_name(request.name), wants_content);
  on_progress = [&](debuginfod_client* asking, long done, long total) {
    return progress.keep_going(library.sender(asking) != nullptr, done, total);
  };
  library.watch(client.get(), [](debuginfod_client* asking, long done, long total) {
    return on_progress(asking, done, total) ? 0 : 1;
  });
  library.add_header(client.get(), "User-Agent: sonde");  // The library's own names the system and its release.
  char* path = nullptr;
  const int result = request.send(library, client.get(), &path);
  on_progress = nullptr;
  notes_.status({});
  if (result >= 0) {
    const UniqueFd fd(result);
    const std::unique_ptr<char, decltype(&std::free)> owned_path(path, std::free);
    return path;
  }
  if (!wants_content && progress.is_found()) return "";
  if (wants_content && (cache_only || progress.timed_out())) forget_miss(request.id, request.part);
  if (!cache_only) report_failure(progress.timed_out() ? ETIME : -result, request.name);
  return std::nullopt;
}

std::shared_ptr<const image::ElfFile> Debuginfod::fetch(Part part, const BuildId& id, std::string_view name) const {
  if (id.empty() || !is_configured() || is_generated_file(name)) return nullptr;
  const auto path =
      download({id, part == Part::executable ? "executable" : "debuginfo", std::string(name), configured_servers()});
  if (!path) return nullptr;
  const auto file = image::ElfFile::open(*path);
  if (file && (*file)->build_id() == id) return *file;
  notes_.warn({fmt::format("cannot use what debuginfod sent for {}", name), "it is damaged or of another build",
               fmt::format("remove {}, and check DEBUGINFOD_URLS", *path)});
  return nullptr;
}

std::optional<std::string> Debuginfod::fetch_source(const BuildId& id, std::string_view path) const {
  // The protocol has no way to ask for a relative path.
  if (id.empty() || !is_configured() || !path.starts_with('/')) return std::nullopt;
  Request request{id, "source", std::string(path)};
  if (auto cached = download(request)) return cached;
  request.servers = servers_that_have(id, path);
  return request.servers.empty() ? std::nullopt : download(request);
}

std::string Debuginfod::servers_that_have(const BuildId& id, std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = servers_by_build_.try_emplace(id.hex());
  if (!is_new) return known->second;
  const std::string servers = configured_servers();
  for (const std::string_view server : split_list(servers, ' ')) {
    std::error_code ignored;
    std::string scratch = std::filesystem::temp_directory_path(ignored) / "sonde-debuginfod-XXXXXX";
    if (!::mkdtemp(scratch.data())) break;
    if (download({id, "debuginfo", std::string(name), std::string(server), scratch})) {
      known->second += fmt::format("{} ", server);
    }
    std::filesystem::remove_all(scratch, ignored);
  }
  return known->second;
}

void Debuginfod::report_failure(int error_number, std::string_view name) const {
  if (error_number == ENOENT) {
    notes_.detail(fmt::format("no debuginfod server has the symbols of {}", name));
  } else if (!unreachable_.exchange(true)) {
    notes_.warn({fmt::format("cannot download symbols from {}", configured_servers()),
                 error_number == ETIME ? "it did not answer in time" : errno_text(error_number),
                 "raise DEBUGINFOD_TIMEOUT (in seconds), or unset DEBUGINFOD_URLS to work without it"});
  }
}

}  // namespace sonde::store
