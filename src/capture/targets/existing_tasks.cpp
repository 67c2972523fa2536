#include "capture/targets/existing_tasks.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <map>

#include <fmt/format.h>

#include "base/lines.h"
#include "capture/targets/processes.h"
#include "image/elf/elf_file.h"
#include "kernel/machine.h"
#include "kernel/symbols.h"
#include "perfdata/side_band.h"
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

struct KernelAnchor {
  std::string name;
  uint64_t address = 0;
};

// The kernel's first symbol. It comes early in kallsyms, all of which would take 60 ms to read.
std::optional<KernelAnchor> find_kernel_anchor(kernel::Kernel& kernel) {
  const auto proc = kernel.open_folder("/proc");
  const UniqueFd file(proc ? ::openat(proc->get(), "kallsyms", O_RDONLY | O_CLOEXEC) : -1);
  std::optional<KernelAnchor> second_choice;
  std::string unread;
  for (bool is_last_piece = false; !is_last_piece;) {
    is_last_piece = second_choice.has_value();  // `_text` is beside `_stext` if it is there at all.
    std::array<std::byte, 4096> piece{};
    const size_t size = read_fully(file.get(), piece).value_or(0);
    if (size == 0) break;
    unread += as_text(piece).substr(0, size);
    const size_t whole_lines = unread.rfind('\n') + 1;
    for (LineReader lines(std::string_view(unread).substr(0, whole_lines)); auto line = lines.next();) {
      const uint64_t address = parse_hex(take_word(*line)).value_or(0);
      take_word(*line);
      if (trim(*line) == "_text") return KernelAnchor{"_text", address};
      if (trim(*line) == "_stext") second_choice = {"_stext", address};
    }
    unread.erase(0, whole_lines);
  }
  return second_choice;
}

// Only root sees the true size. Readers take the end from the symbols, so a generous bound serves as well.
uint64_t kernel_image_size(kernel::Kernel& kernel) {
  const std::string regions = kernel.read_file("/proc/iomem").value_or("");
  uint64_t start = 0, end = 0;
  for (LineReader lines(regions); auto line = lines.next();) {
    const uint64_t first = parse_hex(take_until(*line, '-')).value_or(0),
                   last = parse_hex(take_word(*line)).value_or(0);
    if (line->ends_with(": Kernel code")) start = first;
    if (line->ends_with(": Kernel data") || line->ends_with(": Kernel bss")) end = std::max(end, last + 1);
  }
  constexpr uint64_t generous_size = 64 << 20;
  return start != 0 && end > start ? end - start : generous_size;
}

BuildId read_notes_build_id(kernel::Kernel& kernel, const std::string& path) {
  return image::build_id_in_notes(as_bytes(kernel.read_file(path).value_or("")));
}

void append_kernel_map(perfdata::MmapRecord map, const perfdata::SampleLayout& layout, Bytes& out) {
  map.cpu_mode = perfdata::CpuMode::kernel;
  map.pid = perfdata::no_task;
  map.has_details = !map.build_id.empty();
  perfdata::encode_side_band(map, stream::timeless_origin, layout, out);
}

// Cuts a map short where the next module starts. Since Linux 6.4 a module's size also counts data that lies elsewhere.
uint64_t length_before_next(const std::map<uint64_t, kernel::LoadedModule>& modules, uint64_t start, uint64_t length) {
  const auto next = modules.upper_bound(start);
  return std::min(length, (next == modules.end() ? UINT64_MAX : next->first) - start);
}

}  // namespace

bool TaskDescriber::describe_process(int pid, std::span<const int> tids, Bytes& out, bool with_maps) const {
  const auto status = read_task_status(kernel_, pid);
  if (!status) return true;
  describe_thread(pid, pid, status->parent_pid, out);
  const bool has_maps = !with_maps || describe_maps(pid, out);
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

bool describe_kernel(kernel::Kernel& kernel, const perfdata::SampleLayout& layout, Bytes& out) {
  const std::optional<KernelAnchor> anchor = find_kernel_anchor(kernel);
  if (!anchor || anchor->address == 0) return false;
  const std::map<uint64_t, kernel::LoadedModule> modules = kernel::modules_by_address(kernel);
  append_kernel_map({.start = anchor->address,
                     .length = length_before_next(modules, anchor->address, kernel_image_size(kernel)),
                     .file_offset = anchor->address,
                     .path = "[kernel.kallsyms]" + anchor->name,
                     .build_id = read_notes_build_id(kernel, "/sys/kernel/notes")},
                    layout, out);
  if (modules.empty()) return true;

  const std::map<std::string, std::string> paths = kernel::module_paths(kernel);
  for (const auto& [address, module] : modules) {
    const auto path = paths.find(module.name);
    append_kernel_map(
        {.start = address,
         .length = length_before_next(modules, address, module.size),
         .path = path == paths.end() ? fmt::format("[{}]", module.name) : path->second,
         .build_id = read_notes_build_id(kernel, fmt::format("/sys/module/{}/notes/.note.gnu.build-id", module.name))},
        layout, out);
  }
  return true;
}

}  // namespace sonde::capture
