#include "capture/kernel_maps.h"

#include <fcntl.h>

#include <map>

#include <fmt/format.h>

#include "base/lines.h"
#include "image/elf/elf_file.h"
#include "kernel/symbols.h"
#include "perfdata/side_band.h"
#include "stream/record_sink.h"

namespace sonde::capture {
namespace {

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
