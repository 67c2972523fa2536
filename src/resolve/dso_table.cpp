#include "resolve/dso_table.h"

#include <sys/mman.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "store/bpf_search.h"
#include "store/build_id_cache.h"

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

Dso::Identity generated_identity(const store::RecordedJitFile& file) {
  return {.kind = Dso::Kind::generated,
          .path = file.path,
          .short_name = fmt::format("[JIT] tid {}", file.pid),
          .pid = file.pid};
}

}  // namespace

bool is_anonymous_memory(std::string_view path) {
  for (const std::string_view start : {"/dev/zero", "/anon_hugepage", "[stack", "/SYSV", "[anon:", "[anon_shmem:"}) {
    if (path.starts_with(start)) return true;
  }
  return path == "//anon" || path == "[heap]";
}

void DsoTable::learn(const perfdata::Features& features, bool are_from_header) {
  if (kernel_.release.empty()) kernel_.release = features.text(perfdata::Feature::os_release);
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
  std::unique_ptr<const Dso>& dso = index_[{identity.kind, identity.path, identity.build_id, start}];
  if (!dso) dso = std::make_unique<const Dso>(std::move(identity), std::move(open));
  return dso.get();
}

absl::flat_hash_set<int> DsoTable::keep_only(const absl::flat_hash_set<const Dso*>& wanted) {
  std::erase_if(index_,
                [&](const auto& entry) { return !entry.second->in_kernel() && !wanted.contains(entry.second.get()); });
  absl::flat_hash_set<int> descriptors;
  for (const auto& [key, dso] : index_) {
    const auto& [kind, path, build_id, start] = key;
    if (kind == Dso::Kind::file && start > 0) descriptors.insert(static_cast<int>(start - 1));  // See for_user_mapping.
  }
  return descriptors;
}

// The file may have been overwritten in place since it was kept.
Dso::Opened DsoTable::open_kept(int fd, const store::RecordedFile& file) const {
  Dso::Opened opened = store_.open_descriptor(fd, file.path);
  return opened && (file.build_id.empty() || (*opened)->build_id() == file.build_id) ? opened : store_.open_file(file);
}

const Dso* DsoTable::for_user_mapping(const perfdata::MmapRecord& mmap) {
  const std::string path(mmap.path), name(base_name(path));
  if (!is_anonymous_memory(path)) {
    const store::RecordedFile file{path, build_id_of(mmap, path)};
    if (const int fd = kept_file_ ? kept_file_(mmap) : -1; fd >= 0) {
      return intern({Dso::Kind::file, path, name, file.build_id}, fd + 1,
                    [this, fd, file] { return open_kept(fd, file); });
    }
    return intern({Dso::Kind::file, path, name, file.build_id}, 0, [this, file] { return store_.open_file(file); });
  }
  const bool is_code = mmap.has_details ? (mmap.protection & PROT_EXEC) != 0 : !mmap.is_data;
  if (!is_code) return intern({Dso::Kind::data, path, name}, 0, {});
  // A name that the program gave its memory says more than that of a map which may not exist.
  if (path.starts_with("[anon")) return intern({.kind = Dso::Kind::generated, .path = path, .short_name = name}, 0, {});
  return for_perf_map(mmap.pid);
}

const Dso* DsoTable::for_perf_map(int32_t pid) {
  const store::RecordedJitFile map{pid, fmt::format("/tmp/perf-{}.map", pid),
                                   build_id_of({}, store::kept_jit_name(pid, false))};
  return intern(generated_identity(map), pid, [this, map] { return store_.open_perf_map(map); });
}

const Dso* DsoTable::for_jit_dump(const perfdata::MmapRecord& mmap) {
  const store::RecordedJitFile dump{mmap.pid, std::string(mmap.path),
                                    build_id_of({}, store::kept_jit_name(mmap.pid, true))};
  return intern(generated_identity(dump), mmap.pid, [this, dump] { return store_.open_jit_dump(dump); });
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
