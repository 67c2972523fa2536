#include "capture/jit_keeper.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <functional>

#include <fmt/format.h>

#include "capture/jit_runtimes.h"
#include "capture/processes.h"
#include "image/jit_dump.h"

namespace sonde::capture {
namespace {

constexpr std::chrono::milliseconds map_search_interval(250);

bool may_hold_generated_code(std::string_view path) {
  return path.starts_with("//anon") || path.starts_with("[anon") || path == "[heap]" || path.ends_with(" (deleted)");
}

bool is_same_file(int fd, const std::string& path) {
  struct stat ours{}, theirs{};
  return ::fstat(fd, &theirs) == 0 && ::stat(path.c_str(), &ours) == 0 && ours.st_dev == theirs.st_dev &&
         ours.st_ino == theirs.st_ino;
}

// A container must not be able to point us at one of the host's files.
UniqueFd open_without_following(int folder, const std::string& name) {
  const UniqueFd place(::openat(folder, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!place || ::fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return open_regular_file(fmt::format("/proc/self/fd/{}", place.get())).value_or(UniqueFd());
}

}  // namespace

void JitKeeper::note_mapping(const perfdata::MmapRecord& mmap) {
  if (mmap.cpu_mode != perfdata::CpuMode::user) return;
  if (image::is_jit_dump_path(mmap.path)) return keep_dump(mmap);
  if (mmap.is_data) return;
  const auto runtime = jit_runtime_of(mmap.path);
  if (runtime) runtime_processes_[*runtime].insert(mmap.pid);
  if ((runtime || may_hold_generated_code(mmap.path)) && with_generated_code_.insert(mmap.pid).second)
    await_map(mmap.pid);
}

void JitKeeper::await_map(int pid) {
  UniqueFd folder(::open(fmt::format("/proc/{}/root/tmp", pid).c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  const auto status = read_task_status(kernel_, pid);
  if (!folder || !status || (status->own_pid == pid && is_same_file(folder.get(), "/tmp"))) return;
  awaited_.push_back({pid, fmt::format("perf-{}.map", status->own_pid), std::move(folder)});
}

void JitKeeper::keep_dump(const perfdata::MmapRecord& mmap) {
  with_names_.insert(mmap.pid);
  const auto is_this = [&](const File& file) { return file.pid == mmap.pid && file.path == mmap.path; };
  if (std::ranges::any_of(files_, is_this)) return;
  UniqueFd fd = open_without_following(AT_FDCWD, fmt::format("/proc/{}/root{}", mmap.pid, mmap.path));
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0 || status.st_ino != mmap.inode) return;
  if (!is_same_file(fd.get(), std::string(mmap.path)))
    files_.push_back({mmap.pid, std::string(mmap.path), true, std::move(fd)});
}

void JitKeeper::look_for_maps() {
  if (awaited_.empty() || std::chrono::steady_clock::now() < next_look_) return;
  next_look_ = std::chrono::steady_clock::now() + map_search_interval;
  open_awaited_maps();
}

void JitKeeper::open_awaited_maps() {
  std::erase_if(awaited_, [this](const AwaitedMap& map) {
    const bool has_ended = ::access(fmt::format("/proc/{}", map.pid).c_str(), F_OK) != 0;
    UniqueFd fd = open_without_following(map.folder.get(), map.name);
    if (!fd) return has_ended;
    files_.push_back({map.pid, "/tmp/" + map.name, false, std::move(fd)});
    with_names_.insert(map.pid);
    return true;
  });
}

bool JitKeeper::has_names(int pid) const {
  return with_names_.contains(pid) || ::access(fmt::format("/tmp/perf-{}.map", pid).c_str(), F_OK) == 0;
}

void JitKeeper::forget(int pid) {
  for (auto& [runtime, pids] : runtime_processes_) {
    if (pids.erase(pid) && has_names(pid)) named_runtimes_.insert(runtime);
  }
  with_generated_code_.erase(pid);
  with_names_.erase(pid);
  for (File& file : files_) file.has_ended |= file.pid == pid;
}

void JitKeeper::drop_ended() { std::erase_if(files_, std::mem_fn(&File::has_ended)); }

Result<> JitKeeper::copy_to(const store::BuildIdCache& cache, std::vector<perfdata::BuildIdEntry>& entries) {
  open_awaited_maps();
  for (const File& file : files_) {
    store::KeptJitFile kept = SONDE_TRY(cache.add_jit_file(file.fd.get(), file.pid, file.is_dump));
    entries.push_back({.build_id = kept.build_id, .path = std::move(kept.name)});
  }
  return {};
}

std::vector<std::string_view> JitKeeper::silent_runtimes(std::span<const perfdata::BuildIdEntry> sampled) {
  open_awaited_maps();
  std::vector<std::string_view> silent;
  for (const auto& [runtime, pids] : runtime_processes_) {
    const auto is_its_file = [wanted = runtime](const auto& file) { return jit_runtime_of(file.path) == wanted; };
    if (std::ranges::any_of(sampled, is_its_file) && !named_runtimes_.contains(runtime) &&
        std::ranges::none_of(pids, std::bind_front(&JitKeeper::has_names, this)))
      silent.push_back(runtime);
  }
  return silent;
}

}  // namespace sonde::capture
