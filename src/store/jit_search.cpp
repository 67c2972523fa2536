#include "store/jit_search.h"

#include <libdeflate.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/wall_time.h"
#include "image/jit/jit_dump.h"
#include "store/containers.h"

namespace sonde::store {
namespace {

// Files are stamped, and processes dated, by ticks of up to 10 ms.
constexpr uint64_t clock_tick_slack = 25'000'000;

std::string first_existing(const FileSearch::Paths& paths) {
  const auto found = std::ranges::find_if(paths, [](const auto& path) { return ::access(path.c_str(), F_OK) == 0; });
  return found == paths.end() ? "" : *found;
}

std::optional<uint64_t> start_of_process(int32_t pid) {
  const std::string line = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  std::string_view fields = std::string_view(line).substr(line.rfind(')') + 1);
  constexpr int fields_before_start = 19;
  for (int skipped = 0; skipped < fields_before_start; ++skipped) take_word(fields);
  const auto ticks = parse_unsigned(take_word(fields));
  if (!ticks) return std::nullopt;
  return clock_nanoseconds() - clock_nanoseconds(CLOCK_BOOTTIME) + *ticks * (1'000'000'000 / ::sysconf(_SC_CLK_TCK));
}

class JitFileSearch {
 public:
  JitFileSearch(const FileSearch& files, const RecordedJitFile& recorded)
      : files_(files),
        options_(files.options()),
        recorded_(recorded),
        runtime_(recorded.runtime),
        is_dump_(image::is_jit_dump_path(recorded.path)) {
    if (!options_.is_recorded_elsewhere && !files.is_archive()) running_ = describe_running(recorded.pid);
    if (running_ && !is_recorded_process(*running_)) {
      has_successor_ = true;
      running_.reset();
    }
  }

  Result<std::string> run() const {
    std::string kept = first_existing(files_.cached(recorded_.kept_as(), CachedPart::jit));
    // A copy that is empty says only that the runtime had not emptied its buffer yet.
    std::error_code error;
    const bool has_copy = !kept.empty() && std::filesystem::file_size(kept, error) > 0;
    if (!has_copy && files_.has_own_root()) {
      if (std::string given = first_existing({files_.rooted(recorded_.path)}); !given.empty()) return given;
    }
    std::string own = files_.is_archive() ? "" : own_path();
    if (has_copy) return !own.empty() && is_better_than(own, kept) ? own : kept;
    if (!own.empty()) {
      SONDE_TRY(check_owner(own));
      SONDE_TRY(check_time(own));
      return own;
    }
    if (!kept.empty()) return kept;
    if (!recorded_.listed_as.empty() && !is_dump_) {
      return no_names("the copy of its map is not in " + files_.cache().folder(),
                      "name the recorder's cache with --buildid-dir");
    }
    if (!is_dump_) return "";
    // Another container's dump may well have the same name.
    std::string here = is_foreign() ? "" : first_existing({std::string(base_name(recorded_.path))});
    if (here.empty()) {
      return no_names(recorded_.path + " is gone", is_foreign() ? "put it below a directory, and name that with --symfs"
                                                                : "put that file back, or in the current directory");
    }
    SONDE_TRY(check_owner(here));
    SONDE_TRY(check_age(here));
    return here;
  }

 private:
  Failure no_names(std::string why, std::string remedy) const {
    return fail(fmt::format("no names for the generated code of process {}", recorded_.pid), std::move(why),
                std::move(remedy));
  }

  bool is_recorded_process(const RecordedRuntime& running) const {
    if (runtime_.is_superseded) return false;
    if (runtime_.born == 0) return options_.recorded_until == 0 || running.born <= options_.recorded_until;
    return std::max(running.born, runtime_.born) - std::min(running.born, runtime_.born) < clock_tick_slack;
  }

  bool is_foreign() const { return runtime_.is_foreign || !recorded_.listed_as.empty(); }

  // Where the process wrote it. Empty if there is no such file, or that place is out of reach.
  std::string own_path() const {
    const std::string root = running_ ? container_root(recorded_.pid) : "";
    const std::string path =
        is_dump_ || !running_ ? recorded_.path : fmt::format("/tmp/perf-{}.map", running_->own_pid);
    if (!root.empty()) return first_existing({path_in_container(root, path)});
    return !running_ && is_foreign() ? "" : first_existing({path});
  }

  // A process that outlived the recording may have written since what it had in its buffer then.
  bool is_better_than(const std::string& own, const std::string& kept) const {
    if (!check_owner(own) || !check_time(own)) return false;
    if (running_) return true;
    const auto whole = open_regular_file(own), start = open_regular_file(kept);
    return whole && start && continues_file(whole->get(), start->get());
  }

  // Anyone can write to /tmp, and could choose the names that root is shown, or link to a file that only root may read.
  Result<> check_owner(const std::string& path) const {
    if (::geteuid() != 0 || options_.trusts_any_owner) return {};
    struct stat process{}, link{}, file{};
    if (running_) ::stat(fmt::format("/proc/{}", recorded_.pid).c_str(), &process);
    if (::lstat(path.c_str(), &link) != 0 || ::stat(path.c_str(), &file) != 0) return {};
    if (file.st_uid == 0 ? link.st_uid == 0 : file.st_uid == process.st_uid) return {};
    return fail("will not read " + path,
                fmt::format("it belongs to user {}, and nothing shows that process {} did", link.st_uid, recorded_.pid),
                "use -f to read it anyway");
  }

  static uint64_t modified_time_of(const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 ? nanoseconds_of(status.st_mtim) : 0;
  }

  Result<> check_age(const std::string& path) const {
    if (!was_written_before(modified_time_of(path), running_ ? running_->born : runtime_.born)) return {};
    return no_names(path + " was last written before that process began, so it is an earlier one's",
                    "remove it, and have the runtime name its code: sonde record --jit");
  }

  Result<> check_time(const std::string& path) const {
    SONDE_TRY(check_age(path));
    if (running_ || options_.trusts_any_owner) return {};
    const uint64_t modified = modified_time_of(path);
    bool is_later = runtime_.has_ended && options_.is_recorded_here && options_.recorded_until != 0 &&
                    modified > options_.recorded_until;
    if (has_successor_ && options_.is_recorded_here) {
      is_later |= !was_written_before(modified, start_of_process(recorded_.pid).value_or(UINT64_MAX));
    }
    if (!is_later && (is_dump_ || !runtime_.is_superseded)) return {};
    return no_names(path + " was written after that process had ended, so it is a later one's",
                    "if it is the right file, use -f");
  }

  const FileSearch& files_;
  const SearchOptions& options_;
  const RecordedJitFile& recorded_;
  const RecordedRuntime& runtime_;
  bool is_dump_;
  std::optional<RecordedRuntime> running_;  // If the recorded process still runs.
  bool has_successor_ = false;              // Another has its id.
};

}  // namespace

// A process has one map, and a dump for each program that it executes.
BuildId RecordedJitFile::kept_as() const {
  if (runtime.copy_id.bytes().size() < sizeof(uint32_t)) return listed_as;
  if (!image::is_jit_dump_path(path)) return runtime.copy_id;
  Bytes id(runtime.copy_id.bytes().begin(), runtime.copy_id.bytes().end());
  store_at(id.data(), libdeflate_crc32(load<uint32_t>(id.data()), path.data(), path.size()));
  return BuildId(id);
}

Result<std::string> find_jit_file(const FileSearch& files, const RecordedJitFile& recorded) {
  return JitFileSearch(files, recorded).run();
}

std::optional<RecordedRuntime> describe_running(int32_t pid) {
  const auto born = start_of_process(pid);
  if (!born) return std::nullopt;
  RecordedRuntime runtime{.own_pid = pid, .born = *born};
  const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  for (LineReader lines(status); const auto line = lines.next();) {
    if (!line->starts_with("NSpid:")) continue;
    runtime.own_pid = static_cast<int32_t>(parse_unsigned(line->substr(line->find_last_of(" \t") + 1)).value_or(pid));
  }
  const std::string root = container_root(pid);
  std::error_code error;
  runtime.is_foreign = runtime.own_pid != pid ||
                       (!root.empty() && !std::filesystem::equivalent(path_in_container(root, "/tmp"), "/tmp", error));
  return runtime;
}

bool was_written_before(uint64_t modified, uint64_t born) {
  constexpr uint64_t second = 1'000'000'000;
  const uint64_t slack = clock_tick_slack + (modified % second == 0 ? second : 0);  // Some file systems keep no more.
  return born > slack && modified < born - slack;
}

}  // namespace sonde::store
