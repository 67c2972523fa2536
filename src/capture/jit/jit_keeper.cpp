#include "capture/jit/jit_keeper.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/file_identity.h"
#include "base/wall_time.h"
#include "capture/jit/jit_runtimes.h"
#include "image/jit/jit_dump.h"
#include "store/containers.h"
#include "store/jit_search.h"

namespace sonde::capture {
namespace {

// A container must not be able to point us at one of the host's files.
UniqueFd open_without_following(int folder, const std::string& name) {
  const UniqueFd place(::openat(folder, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!place || ::fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return open_regular_file(fmt::format("/proc/self/fd/{}", place.get())).value_or(UniqueFd());
}

}  // namespace

JitKeeper::JitKeeper(bool makes_copies) : makes_copies_(makes_copies), started_(clock_nanoseconds()) {}

void JitKeeper::note_mapping(const perfdata::MmapRecord& mmap, uint64_t time, bool is_binary) {
  if (mmap.cpu_mode != perfdata::CpuMode::user) return;
  if (image::is_jit_dump_path(mmap.path)) return keep_dump(mmap, process_of(mmap.pid, time));
  if (mmap.is_data || mmap.path.starts_with("[v") || mmap.path == "[uprobes]") return;
  const auto runtime = jit_runtime_of(mmap.path);
  if (!runtime && is_binary) return;
  Process& process = process_of(mmap.pid, time);
  if (runtime) seen_runtimes_.insert(*process.runtimes.insert(*runtime).first);
}

// Records come in any order, so a fork may be that of the very process that is known already.
void JitKeeper::note_task(const perfdata::TaskRecord& task) {
  const auto found = task.pid == task.tid ? by_pid_.find(task.pid) : by_pid_.end();
  if (found == by_pid_.end() || task.time <= found->second->first_seen) return;
  found->second->has_exited = true;
  if (task.is_exit) return;
  stop_following(*found->second);
  by_pid_.erase(found);
}

JitKeeper::Process& JitKeeper::process_of(int pid, uint64_t time) {
  if (const auto found = by_pid_.find(pid); found != by_pid_.end() && !found->second->has_ended) return *found->second;
  // One that is gone already began after we did, or its mappings would have been read from procfs.
  const auto running = store::describe_running(pid).value_or(store::RecordedRuntime{.own_pid = pid, .born = started_});
  Process& process = processes_.emplace_back();
  process.note = {pid, running.own_pid, running.is_foreign, running.born, BuildId::random()};
  process.first_seen = time;
  process.map = {.path = fmt::format("/tmp/perf-{}.map", running.own_pid), .is_foreign = running.is_foreign};
  struct stat status{};
  if (::stat(fmt::format("/proc/{}", pid).c_str(), &status) == 0) process.user = status.st_uid;

  const std::string root = running.is_foreign ? store::container_root(pid) : "";
  const std::string folder = root.empty() ? "/tmp" : store::path_in_container(root, "/tmp");
  if (!root.empty()) process.folder.reset(::open(folder.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  ::stat(folder.c_str(), &status);
  process.map_key = {status.st_dev, status.st_ino, running.own_pid};
  if (const auto earlier = followed_.find(process.map_key); earlier != followed_.end()) {
    earlier->second->has_exited = true;
    stop_following(*earlier->second);
  }
  followed_[process.map_key] = by_pid_[pid] = &process;
  return process;
}

void JitKeeper::keep_dump(const perfdata::MmapRecord& mmap, Process& process) {
  const std::string path(mmap.path);
  if (std::ranges::count(process.dumps, path, &File::path) > 0) return;
  File& dump = process.dumps.emplace_back(File{.path = path});
  for (const std::string& place : {fmt::format("/proc/{}/root{}", mmap.pid, path), path}) {
    UniqueFd fd = open_without_following(AT_FDCWD, place);
    if (struct stat status{}; !fd || ::fstat(fd.get(), &status) != 0 || status.st_ino != mmap.inode) continue;
    dump.is_foreign = !is_same_file(place, path);
    dump.fd = std::make_shared<const UniqueFd>(std::move(fd));
    break;
  }
  process.note.is_foreign |= dump.is_foreign;
}

// Invalid if there is none, or it is not this process's.
UniqueFd JitKeeper::open_map(const Process& process) {
  const std::string& path = process.map.path;
  UniqueFd fd = process.folder ? open_without_following(process.folder.get(), path.substr(path.rfind('/') + 1))
                               : open_without_following(AT_FDCWD, path);
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0) return {};
  const bool is_trusted = process.folder || status.st_uid == 0 || status.st_uid == process.user || ::geteuid() != 0;
  return is_trusted ? std::move(fd) : UniqueFd();
}

void JitKeeper::look_at(const Process& process, File& file, std::vector<Change>& changes) {
  struct stat status{};
  if (!file.fd || ::fstat(file.fd->get(), &status) != 0) return;
  const std::pair<int64_t, uint64_t> now(status.st_size, nanoseconds_of(status.st_mtim));
  if (file.copied == now) return;
  perfdata::BuildIdEntry entry = entry_of(process, file);
  if (store::was_written_before(now.second, process.note.born) || (!file.is_foreign && now.first > largest_own_file)) {
    if (std::exchange(file.copied, std::nullopt)) changes.push_back({nullptr, {}, entry.build_id, {}});
    return;
  }
  file.copied = now;
  // Once the process has gone, a file that starts afresh is the next one's.
  const bool has_gone = process.has_exited || ::access(fmt::format("/proc/{}", process.note.pid).c_str(), F_OK) != 0;
  changes.push_back(
      {file.fd, std::move(entry.path), entry.build_id, has_gone ? store::Replace::never : store::Replace::always});
}

void JitKeeper::look_at(Process& process, std::vector<Change>& changes) {
  if (UniqueFd fd = open_map(process)) process.map.fd = std::make_shared<const UniqueFd>(std::move(fd));
  look_at(process, process.map, changes);
  for (File& dump : process.dumps) look_at(process, dump, changes);
}

std::vector<JitKeeper::Change> JitKeeper::look() {
  std::vector<Change> changes = std::exchange(last_changes_, {});
  for (const auto& [key, process] : followed_) look_at(*process, changes);
  return changes;
}

bool JitKeeper::has_names(const Process& process) {
  const UniqueFd map = open_map(process);
  struct stat status{};
  return !process.dumps.empty() || process.map.copied ||
         (map && ::fstat(map.get(), &status) == 0 &&
          !store::was_written_before(nanoseconds_of(status.st_mtim), process.note.born));
}

void JitKeeper::stop_following(Process& process) {
  if (std::exchange(process.has_ended, true)) return;
  if (has_names(process)) named_runtimes_.insert(process.runtimes.begin(), process.runtimes.end());
  followed_.erase(process.map_key);
  process.folder.reset();
  process.map.fd.reset();
  for (File& dump : process.dumps) dump.fd.reset();
}

void JitKeeper::forget(int pid) {
  const auto found = by_pid_.find(pid);
  if (found == by_pid_.end() || found->second->has_ended) return;
  if (makes_copies_) look_at(*found->second, last_changes_);
  stop_following(*found->second);
}

void JitKeeper::drop_ended() {
  std::erase_if(by_pid_, [](const auto& entry) { return entry.second->has_ended; });
  processes_.remove_if([](const Process& process) { return process.has_ended; });
}

const perfdata::RuntimeNote* JitKeeper::note_of(int pid) const {
  const auto found = by_pid_.find(pid);
  return found == by_pid_.end() ? nullptr : &found->second->note;
}

perfdata::BuildIdEntry JitKeeper::entry_of(const Process& process, const File& file) {
  const store::RecordedJitFile recorded{.path = file.path, .runtime = {.copy_id = process.note.copy_id}};
  return {.build_id = recorded.kept_as(), .path = store::kept_jit_name(process.note.pid, &file != &process.map)};
}

std::vector<perfdata::BuildIdEntry> JitKeeper::copies(Whose whose) const {
  std::vector<perfdata::BuildIdEntry> entries;
  for (const Process& process : processes_) {
    const auto add = [&](const File& file) {
      if (file.copied && (whose == Whose::all || file.is_foreign)) entries.push_back(entry_of(process, file));
    };
    add(process.map);
    std::ranges::for_each(process.dumps, add);
  }
  return entries;
}

std::vector<std::string_view> JitKeeper::silent_runtimes(std::span<const perfdata::BuildIdEntry> sampled) const {
  std::set<std::string_view> named = named_runtimes_;
  for (const auto& [key, process] : followed_) {
    if (!process->runtimes.empty() && has_names(*process))
      named.insert(process->runtimes.begin(), process->runtimes.end());
  }
  std::vector<std::string_view> silent;
  for (const std::string_view runtime : seen_runtimes_) {
    const auto is_its_file = [&](const auto& file) { return jit_runtime_of(file.path) == runtime; };
    if (!named.contains(runtime) && std::ranges::any_of(sampled, is_its_file)) silent.push_back(runtime);
  }
  return silent;
}

}  // namespace sonde::capture
