#include "capture/targets/existing_tasks.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <fmt/format.h>

#include "base/lines.h"
#include "capture/targets/processes.h"
#include "kernel/machine.h"
#include "stream/record_sink.h"

namespace sonde::capture {
namespace {

constexpr std::string_view anonymous_path = "//anon";
constexpr size_t longest_map_path = 4096;

// One line of /proc/PID/maps. The path points into the line.
std::optional<perfdata::MmapRecord> parse_maps_line(std::string_view line) {
  const auto start = parse_hex(take_until(line, '-')), end = parse_hex(take_word(line));
  const std::string_view permissions = take_word(line);
  const auto offset = parse_hex(take_word(line));
  std::string_view device = take_word(line);
  const auto major = parse_hex(take_until(device, ':')), minor = parse_hex(device);
  const auto inode = parse_unsigned(take_word(line));
  if (!start || !end || permissions.size() != 4 || !offset || !major || !minor || !inode) return std::nullopt;

  const auto allowed = [&](size_t place, uint32_t bit) { return permissions[place] == '-' ? 0 : bit; };
  const std::string_view path = trim(line).substr(0, longest_map_path);
  return perfdata::MmapRecord{.start = *start,
                              .length = *end - *start,
                              .file_offset = *offset,
                              .path = path.empty() ? anonymous_path : path,
                              .is_data = permissions[2] != 'x',
                              .device_major = static_cast<uint32_t>(*major),
                              .device_minor = static_cast<uint32_t>(*minor),
                              .inode = *inode,
                              .protection = allowed(0, PROT_READ) | allowed(1, PROT_WRITE) | allowed(2, PROT_EXEC),
                              .flags = static_cast<uint32_t>(permissions[3] == 's' ? MAP_SHARED : MAP_PRIVATE)};
}

std::vector<perfdata::MmapRecord> parse_maps(std::string_view text) {
  std::vector<perfdata::MmapRecord> maps;
  for (LineReader lines(text); const auto line = lines.next();) {
    if (const auto map = parse_maps_line(*line)) maps.push_back(*map);
  }
  return maps;
}

// A program that moves its code onto huge pages leaves anonymous memory in the middle of its file's mappings. Where
// the file's offsets run on across that memory, it is the missing part of the file.
void restore_moved_code(std::span<perfdata::MmapRecord> maps) {
  for (size_t i = 1; i + 1 < maps.size(); ++i) {
    const perfdata::MmapRecord &before = maps[i - 1], &after = maps[i + 1];
    perfdata::MmapRecord& moved = maps[i];
    const bool is_anonymous_code =
        !moved.is_data && (moved.path == anonymous_path || moved.path.starts_with("/anon_hugepage"));
    if (!is_anonymous_code || before.inode == 0 || before.inode != after.inode || before.path != after.path ||
        before.start + before.length != moved.start ||
        before.start - before.file_offset != after.start - after.file_offset) {
      continue;
    }
    moved.path = before.path;
    moved.file_offset = before.file_offset + before.length;
    moved.device_major = before.device_major;
    moved.device_minor = before.device_minor;
    moved.inode = before.inode;
  }
}

}  // namespace

bool TaskDescriber::describe_process(int pid, std::span<const int> tids, Bytes& out) const {
  const auto status = read_task_status(kernel_, pid);
  if (!status) return true;
  describe_thread(pid, pid, status->parent_pid, out);
  const bool has_maps = describe_maps(pid, out);
  for (const int tid : tids) {
    if (tid != pid) describe_thread(pid, tid, pid, out);
  }
  return has_maps;
}

void TaskDescriber::describe_held_process(int pid, Bytes& out) const {
  append(perfdata::CommRecord{pid, pid, "perf-exec"}, out);  // The name that scripts know to leave out.
  describe_namespaces(pid, pid, out);
}

void TaskDescriber::describe_thread(int pid, int tid, int parent_pid, Bytes& out) const {
  auto name = kernel_.read_file(fmt::format("/proc/{}/task/{}/comm", pid, tid));
  if (!name) return;
  if (name->ends_with('\n')) name->pop_back();
  append(
      perfdata::TaskRecord{
          .pid = pid, .parent_pid = parent_pid, .tid = tid, .parent_tid = parent_pid, .already_ran = true},
      out);
  // Kernel threads show longer names here than their records have room for.
  constexpr size_t longest_name = 15;
  append(perfdata::CommRecord{pid, tid, std::string_view(*name).substr(0, longest_name)}, out);
  describe_namespaces(pid, tid, out);
}

void TaskDescriber::describe_namespaces(int pid, int tid, Bytes& out) const {
  if (!tracking_.namespaces) return;
  std::vector<perfdata::NamespacesRecord::Link> links;
  for (const char* kind : {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"}) {
    struct stat status{};  // Stays zero for a kind that the kernel lacks.
    ::stat(fmt::format("/proc/{}/task/{}/ns/{}", pid, tid, kind).c_str(), &status);
    links.push_back({status.st_dev, status.st_ino});
  }
  append(perfdata::NamespacesRecord{pid, tid, perfdata::Packed(links)}, out);
}

bool TaskDescriber::describe_maps(int pid, Bytes& out) const {
  auto text = kernel_.read_file(fmt::format("/proc/{}/maps", pid));
  if (!text) return text.error() != EACCES && text.error() != EPERM;
  // A first thread that has exited shows no maps, though the others run on.
  if (const std::vector<int> tids = text->empty() ? list_threads(kernel_, pid) : std::vector<int>(); tids.size() > 1) {
    const int other = tids.back() == pid ? tids.front() : tids.back();
    *text = kernel_.read_file(fmt::format("/proc/{}/task/{}/maps", pid, other)).value_or("");
  }
  std::vector<perfdata::MmapRecord> maps = parse_maps(*text);
  restore_moved_code(maps);
  for (perfdata::MmapRecord& map : maps) {
    map.pid = map.tid = pid;
    if (!map.is_data || (tracking_.mmap_data && (map.protection & PROT_READ))) append(map, out);
  }
  return true;
}

void TaskDescriber::describe_cgroups(Bytes& out) const {
  if (!tracking_.cgroup) return;
  if (const auto root = kernel::find_cgroup_root(kernel_)) describe_cgroup(*root, "", out);
}

void TaskDescriber::describe_cgroup(const std::string& root, const std::string& path, Bytes& out) const {
  const auto folder = kernel_.open_folder(root + path);
  struct stat status{};
  if (!folder || ::fstat(folder->get(), &status) != 0) return;
  append(perfdata::CgroupRecord{status.st_ino, path.empty() ? std::string_view("/") : path},
         out);  // The inode is the id.
  for (const std::string& name : kernel::names_in(kernel_, root + path)) {
    describe_cgroup(root, fmt::format("{}/{}", path, name), out);
  }
}

void TaskDescriber::append(const perfdata::SideBand& record, Bytes& out) const {
  perfdata::encode_side_band(record, stream::timeless_origin, layout_, out);
}

}  // namespace sonde::capture
