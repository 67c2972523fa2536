#include "resolve/dso_table.h"

#include <sys/mman.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "image/elf/fingerprint.h"
#include "image/jit/jit_dump.h"
#include "image/vdso.h"
#include "store/bpf_search.h"
#include "store/build_id_cache.h"
#include "store/guest_search.h"

namespace sonde::resolve {
namespace {

constexpr std::string_view kernel_label = "[kernel.kallsyms]";

// "[snd_hda]" for /lib/modules/.../snd-hda.ko.xz. Empty if the path is not a module's.
std::string module_label(std::string_view path) {
  if (path.starts_with('['))
    return path.starts_with("[kernel.kallsyms") || path.starts_with("[vdso") ? "" : std::string(path);
  std::string_view name = base_name(path);
  for (const std::string_view packing : {".gz", ".xz", ".zst"}) {
    if (name.ends_with(packing)) name.remove_suffix(packing.size());
  }
  if (!name.ends_with(".ko")) return {};
  std::string label = fmt::format("[{}]", name.substr(0, name.size() - 3));
  std::ranges::replace(label, '-', '_');
  return label;
}

}  // namespace

bool is_anonymous_memory(std::string_view path) {
  for (const std::string_view start : {"/dev/zero", "/anon_hugepage", "[stack", "/SYSV", "[anon:", "[anon_shmem:"}) {
    if (path.starts_with(start)) return true;
  }
  return path == "//anon" || path == "[heap]";
}

DsoTable::DsoTable(store::ImageStore& store) : store_(store) {
  for (store::GuestKernel& guest : store::list_guest_kernels(store.options(), store.notes())) {
    const std::string name = fmt::format("[guest.kernel.kallsyms{}]", guest.pid ? fmt::format(".{}", guest.pid) : "");
    guest_kernels_[guest.pid] = intern({Dso::Kind::kernel_module, name, name}, 0, std::move(guest.open));
  }
}

const Dso* DsoTable::guest_kernel_of(int32_t pid) const {
  return guest_kernels_.at(guest_kernels_.contains(pid) ? pid : 0);
}

void DsoTable::learn(const perfdata::Features& features, bool are_from_header) {
  if (kernel_.release.empty()) kernel_.release = features.text(perfdata::Feature::os_release);
  if (const std::string cpu(features.text(perfdata::Feature::arch)); !cpu.empty())
    is_64_bit_machine_ = cpu == "x86_64" || cpu == "aarch64";
  if (!bpf_ && !features.sections().empty()) bpf_ = std::make_shared<store::BpfSearch>(features);

  const size_t size = features.bytes(perfdata::Feature::build_id).size();
  if (std::exchange(build_id_bytes_, size) == size) return;
  for (perfdata::BuildIdEntry& entry : features.build_ids()) {
    if (entry.cpu_mode == perfdata::CpuMode::guest_kernel || entry.cpu_mode == perfdata::CpuMode::guest_user) continue;
    // The recorder lists the kernel under the path of its vmlinux, if it had one.
    const bool is_kernel = entry.cpu_mode == perfdata::CpuMode::kernel && module_label(entry.path).empty();
    if (is_kernel && kernel_.build_id.empty()) {
      if (are_from_header) kernel_path_ = entry.path;
      kernel_.build_id = entry.build_id;
    }
    build_ids_[std::move(entry.path)] = entry.build_id;
  }
}

BuildId DsoTable::build_id_of(const perfdata::MmapRecord& mmap, std::string_view path) const {
  if (!mmap.build_id.empty()) return mmap.build_id;
  const auto found = build_ids_.find(path);
  return found == build_ids_.end() ? BuildId() : found->second;
}

// `start` tells apart things of one name that were loaded at different times.
const Dso* DsoTable::intern(Dso::Identity identity, uint64_t start, std::function<Dso::Opened()> open) {
  std::unique_ptr<const Dso>& dso =
      index_[{identity.kind, identity.path, identity.build_id, identity.fingerprint, start}];
  if (!dso) dso = std::make_unique<const Dso>(std::move(identity), std::move(open));
  return dso.get();
}

absl::flat_hash_set<int> DsoTable::keep_only(const absl::flat_hash_set<const Dso*>& wanted) {
  std::erase_if(index_, [&](const auto& entry) {
    return entry.second->kind() < Dso::Kind::script && !wanted.contains(entry.second.get());
  });
  absl::erase_if(embedded_starts_, [&](const auto& entry) { return !wanted.contains(entry.first); });
  absl::erase_if(runtimes_, [](const auto& entry) {
    const auto& [recorded, number, last_to_generate] = entry.second;
    return recorded.use_count() <= (recorded == last_to_generate ? 2 : 1);
  });
  absl::flat_hash_set<int> descriptors;
  for (const auto& [key, dso] : index_) {
    const auto& [kind, path, build_id, fingerprint, start] = key;
    if (kind == Dso::Kind::file && start > 0 && raw(dso->identity().embedded_at) == 0)
      descriptors.insert(static_cast<int>(start - 1));  // See for_file.
  }
  return descriptors;
}

void DsoTable::add(const perfdata::FileNote& note) {
  FileKey key{std::string(note.path), note.build_id, note.inode};
  const NotedFile noted{note.fingerprint, note.is_foreign};
  if (note.is_exception) {
    noted_exception_.emplace(std::move(key), noted);
  } else {
    noted_files_[std::move(key)] = noted;
  }
  if (note.build_id.empty()) return;
  const BuildId& first = first_fingerprints_.try_emplace(note.build_id, note.fingerprint).first->second;
  if (!image::is_same_code(first, note.fingerprint)) shared_build_ids_.insert(note.build_id);
}

DsoTable::NotedFile DsoTable::take_note_of(const perfdata::MmapRecord& mmap) {
  if (noted_files_.empty() && !noted_exception_) return {};
  const FileKey key{std::string(mmap.path), mmap.build_id, mmap.inode};
  if (noted_exception_ && noted_exception_->first == key) return std::exchange(noted_exception_, std::nullopt)->second;
  const auto found = noted_files_.find(key);
  return found == noted_files_.end() ? NotedFile() : found->second;
}

DsoTable::Runtime& DsoTable::runtime_of(int32_t pid) {
  Runtime& runtime = runtimes_[pid];
  if (!runtime.recorded) {
    runtime.recorded = std::make_shared<store::RecordedRuntime>();
    runtime.number = ++generated_count_;
  }
  return runtime;
}

void DsoTable::add(const perfdata::RuntimeNote& note) {
  store::RecordedRuntime& runtime = *runtime_of(note.pid).recorded;
  runtime.own_pid = note.own_pid;
  runtime.is_foreign = note.is_foreign;
  runtime.born = note.born;
  runtime.copy_id = note.copy_id;
}

void DsoTable::add(const perfdata::TaskRecord& task) {
  const auto found = task.pid == task.tid ? runtimes_.find(task.pid) : runtimes_.end();
  if (found == runtimes_.end() || !found->second.recorded) return;
  found->second.recorded->has_ended = true;
  if (!task.is_exit) found->second.recorded.reset();
}

void DsoTable::add(const std::shared_ptr<image::ScriptImage>& functions) {
  const uint64_t start = raw(functions->start());
  const Dso::Identity identity{Dso::Kind::script, functions->path(), std::string(base_name(functions->path())),
                               functions->build_id()};
  scripts_[image::script_slot_of(start)] = {functions, intern(identity, start, [functions] { return functions; })};
  has_scripts_ = true;
}

void DsoTable::add(const perfdata::ScriptFunctionRecord& function) {
  if (!image::is_script_address(function.start)) return;
  const size_t slot = image::script_slot_of(function.start);
  if (!scripts_[slot].functions) {
    add(std::make_shared<image::ScriptImage>(function.language, slot,
                                             build_id_of({}, image::script_image_path(function.language))));
  }
  scripts_[slot].functions->restore(
      {std::string(function.name), std::string(function.file), function.first_line, function.last_line},
      RuntimeAddress{function.start});
}

store::RecordedFile DsoTable::file_of(const Dso::Identity& identity) const {
  return {identity.path,
          identity.build_id,
          identity.fingerprint,
          identity.inode,
          identity.pid,
          identity.is_foreign,
          shared_build_ids_.contains(identity.build_id),
          identity.embedded_at};
}

store::RecordedJitFile DsoTable::jit_file_of(const Dso::Identity& identity) const {
  const std::string listed_name = store::kept_jit_name(identity.pid, image::is_jit_dump_path(identity.path));
  store::RecordedJitFile file{identity.pid, identity.path, build_id_of({}, listed_name)};
  if (identity.runtime) file.runtime = *identity.runtime;
  // The list goes by process id, so its entry may be for another holder of that.
  if (file.kept_as() != file.listed_as) file.listed_as = {};
  return file;
}

// The file may have been overwritten in place since it was kept.
Dso::Opened DsoTable::open_kept(int fd, const store::RecordedFile& file) const {
  Dso::Opened opened = store_.open_descriptor(fd, file);
  return opened && (file.build_id.empty() || (*opened)->build_id() == file.build_id) ? opened : store_.open_file(file);
}

const Dso* DsoTable::for_file(const perfdata::MmapRecord& mmap) {
  const std::string path(is_64_bit_machine_ ? image::mapped_file_name(mmap.path, mmap.start) : mmap.path);
  const NotedFile noted = take_note_of(mmap);
  const BuildId id = build_id_of(mmap, path);
  const int fd = kept_file_ ? kept_file_(mmap) : -1;
  std::unique_ptr<const Dso>& dso = index_[{Dso::Kind::file, path, id, noted.fingerprint, fd + 1}];
  if (dso) return dso.get();
  const Dso::Identity identity{.path = path,
                               .short_name = std::string(base_name(path)),
                               .build_id = id,
                               .pid = mmap.pid,
                               .fingerprint = noted.fingerprint,
                               .inode = mmap.inode,
                               .is_foreign = noted.is_foreign};
  dso = std::make_unique<const Dso>(identity, [this, fd, &dso] {
    const store::RecordedFile file = file_of(dso->identity());
    return fd >= 0 ? open_kept(fd, file) : store_.open_file(file);
  });
  return dso.get();
}

// A file that is known to be ELF has its own code in its first mapping, so most files need not be looked at.
const Dso* DsoTable::for_embedded_file(const perfdata::MmapRecord& mmap, const Dso& whole) {
  constexpr size_t max_looks = 256;
  const std::string& path = whole.path();
  if (!path.starts_with('/') || path.starts_with("/memfd:") || path.starts_with("/dev/")) return nullptr;
  auto& starts = embedded_starts_[&whole];
  const bool is_elf = !whole.identity().build_id.empty() || !whole.identity().fingerprint.empty();
  if (starts.size() == max_looks && !starts.contains(mmap.file_offset)) return nullptr;
  const auto [start, is_new] = starts.try_emplace(mmap.file_offset);
  if (is_new && mmap.file_offset != 0 && (!is_elf || starts.size() > 1))
    start->second = store_.find_embedded(path, FileOffset{mmap.file_offset});
  if (raw(start->second) == 0) return nullptr;
  const Dso::Identity identity{.path = path,
                               .short_name = whole.short_name(),
                               .pid = mmap.pid,
                               .inode = mmap.inode,
                               .embedded_at = start->second};
  return intern(identity, ~raw(start->second), [this, file = file_of(identity)] { return store_.open_file(file); });
}

const Dso* DsoTable::for_user_mapping(const perfdata::MmapRecord& mmap) {
  const bool is_code = mmap.has_details ? (mmap.protection & PROT_EXEC) != 0 : !mmap.is_data;
  if (!is_anonymous_memory(mmap.path)) {
    const Dso* whole = for_file(mmap);
    const Dso* embedded = is_code ? for_embedded_file(mmap, *whole) : nullptr;
    return embedded ? embedded : whole;
  }
  const std::string path(mmap.path), name(base_name(path));
  if (!is_code) return intern({Dso::Kind::data, path, name}, 0, {});
  // A name that the program gave its memory says more than that of a map which may not exist.
  if (path.starts_with("[anon")) return intern({.kind = Dso::Kind::generated, .path = path, .short_name = name}, 0, {});
  Runtime& runtime = runtime_of(mmap.pid);
  if (const auto earlier = std::exchange(runtime.last_to_generate, runtime.recorded); earlier != runtime.recorded) {
    if (earlier) earlier->is_superseded = true;
  }
  return for_perf_map(mmap.pid);
}

const Dso* DsoTable::for_perf_map(int32_t pid) { return for_jit_file(pid, fmt::format("/tmp/perf-{}.map", pid)); }

const Dso* DsoTable::for_jit_dump(const perfdata::MmapRecord& mmap) {
  return for_jit_file(mmap.pid, std::string(mmap.path));
}

const Dso* DsoTable::for_jit_file(int32_t pid, std::string path) {
  const Runtime& runtime = runtime_of(pid);
  std::unique_ptr<const Dso>& dso = index_[{Dso::Kind::generated, path, {}, {}, runtime.number}];
  if (dso) return dso.get();
  const Dso::Identity identity{.kind = Dso::Kind::generated,
                               .path = std::move(path),
                               .short_name = fmt::format("[JIT] tid {}", pid),
                               .pid = pid,
                               .runtime = runtime.recorded};
  dso = std::make_unique<const Dso>(identity, [this, &dso]() -> Dso::Opened {
    const store::RecordedJitFile file = jit_file_of(dso->identity());
    if (kept_file_) {
      SONDE_TRY(store_.open_growing_jit_file(file));  // To say what is wrong with it.
      return nullptr;
    }
    return image::is_jit_dump_path(file.path) ? store_.open_jit_dump(file) : store_.open_perf_map(file);
  });
  return dso.get();
}

const Dso* DsoTable::for_part_of(const Dso& whole, std::shared_ptr<const image::Image> part) {
  return intern(whole.identity(), ++generated_count_, [part = std::move(part)] { return part; });
}

const Dso* DsoTable::for_kernel_mapping(const perfdata::MmapRecord& mmap) {
  if (mmap.path.starts_with("[kernel.kallsyms")) return kernel_dso_ = for_kernel_image(mmap);
  return mmap.path.starts_with('/') || mmap.path.starts_with('[') ? for_module(mmap) : nullptr;
}

// The name is "[kernel.kallsyms]_text": it ends in a symbol, and the file offset is that symbol's address.
const Dso* DsoTable::for_kernel_image(const perfdata::MmapRecord& mmap) {
  const std::string path = kernel_path_.empty() ? std::string(kernel_label) : kernel_path_;
  if (!mmap.build_id.empty()) kernel_.build_id = mmap.build_id;
  const bool is_vmlinux = path.find("vmlinux") != std::string::npos;
  kernel_.anchor_symbol = mmap.path.substr(std::min(mmap.path.size(), kernel_label.size()));
  kernel_.anchor_address = RuntimeAddress{mmap.file_offset};
  return intern(
      {Dso::Kind::kernel, path, is_vmlinux ? "[kernel.vmlinux]" : std::string(base_name(path)), kernel_.build_id},
      mmap.file_offset, [this, kernel = kernel_] { return store_.open_kernel(kernel); });
}

const Dso* DsoTable::for_module(const perfdata::MmapRecord& mmap) {
  const std::string path(mmap.path);
  std::string label = module_label(path);
  if (label.empty()) label = base_name(path);
  const store::RecordedModule module{label, {path, build_id_of(mmap, path)}, RuntimeAddress{mmap.start}};
  return intern({Dso::Kind::kernel_module, path, label, module.file.build_id}, mmap.start,
                [this, kernel = kernel_, module] { return store_.open_module(kernel, module); });
}

const Dso* DsoTable::for_kernel_symbol(const perfdata::KsymbolRecord& symbol) {
  const std::string name(symbol.name);
  if (!bpf_) bpf_ = std::make_shared<store::BpfSearch>(perfdata::Features());
  const auto open = [bpf = bpf_, kernel = kernel_dso_, name, address = symbol.address, size = symbol.length] {
    return image::make_bpf_image(bpf->find(name, address, size),
                                 [kernel] { return kernel ? kernel->image() : nullptr; });
  };
  return intern({.kind = Dso::Kind::kernel_symbol, .path = name, .short_name = name, .size = symbol.length},
                symbol.length, open);
}

}  // namespace sonde::resolve
