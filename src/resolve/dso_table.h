// Works out what each mapping is of, and keeps one Dso for each, shared by all processes.
#pragma once
#include <map>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "image/script/script_image.h"
#include "perfdata/extension_record.h"
#include "perfdata/features.h"
#include "perfdata/side_band.h"
#include "resolve/dso.h"
#include "store/image_store.h"

namespace sonde::store {
class BpfSearch;
}

namespace sonde::resolve {

// Memory with no file behind it that we could read.
bool is_anonymous_memory(std::string_view path);

class DsoTable {
 public:
  explicit DsoTable(store::ImageStore& store);

  // Takes the build ids and the kernel's release. A pipe may bring more of them with each batch.
  void learn(const perfdata::Features& features, bool are_from_header);

  // While recording: the descriptor by which the recorder holds a mapping's file open, or -1.
  using KeptFile = std::function<int(const perfdata::MmapRecord&)>;
  void use_kept_files(KeptFile kept_file) { kept_file_ = std::move(kept_file); }

  // In the order of time.
  void add(const perfdata::FileNote& note);
  void add(const perfdata::RuntimeNote& note);
  void add(const perfdata::TaskRecord& task);
  void add(const perfdata::ScriptFunctionRecord& function);
  void add(const std::shared_ptr<image::ScriptImage>& functions);  // While recording.

  // Null unless it is a script's address. No process needs to map it.
  const Dso* script_at(RuntimeAddress address) const {
    return image::is_script_address(raw(address)) ? scripts_[image::script_slot_of(raw(address))].dso : nullptr;
  }
  const Dso* guest_kernel_of(int32_t pid) const;  // For the process of a virtual machine.
  bool has_scripts() const { return has_scripts_; }

  const Dso* for_user_mapping(const perfdata::MmapRecord& mmap);
  const Dso* for_perf_map(int32_t pid);
  const Dso* for_jit_dump(const perfdata::MmapRecord& mmap);
  // For some more of a map or dump that is being followed. The whole then has no image of its own.
  const Dso* for_part_of(const Dso& whole, std::shared_ptr<const image::Image> part);
  const Dso* for_kernel_mapping(const perfdata::MmapRecord& mmap);  // Null for a name of no known form.
  const Dso* for_kernel_symbol(const perfdata::KsymbolRecord& symbol);

  // Drops the others, except scripts and the kernel's. Returns the kept descriptors that are still in use.
  absl::flat_hash_set<int> keep_only(const absl::flat_hash_set<const Dso*>& wanted);

  uint64_t recorded_until() const { return store_.options().recorded_until; }
  const store::RecordedKernel& kernel() const { return kernel_; }
  // All that the records so far say of a file, or of generated code.
  store::RecordedFile file_of(const Dso::Identity& identity) const;
  store::RecordedJitFile jit_file_of(const Dso::Identity& identity) const;

 private:
  using FileKey = std::tuple<std::string, BuildId, uint64_t>;  // With the inode.
  struct NotedFile {
    BuildId fingerprint;
    bool is_foreign = false;
  };
  struct Runtime {
    std::shared_ptr<store::RecordedRuntime> recorded;  // Null until something is known of the id's latest holder.
    uint64_t number = 0;
    std::shared_ptr<store::RecordedRuntime> last_to_generate;
  };

  struct Script {
    std::shared_ptr<image::ScriptImage> functions;
    const Dso* dso = nullptr;
  };

  const Dso* for_file(const perfdata::MmapRecord& mmap);
  const Dso* for_embedded_file(const perfdata::MmapRecord& mmap, const Dso& whole);
  Runtime& runtime_of(int32_t pid);
  const Dso* for_jit_file(int32_t pid, std::string path);
  NotedFile take_note_of(const perfdata::MmapRecord& mmap);
  const Dso* intern(Dso::Identity identity, uint64_t start, std::function<Dso::Opened()> open);
  Dso::Opened open_kept(int fd, const store::RecordedFile& file) const;
  BuildId build_id_of(const perfdata::MmapRecord& mmap, std::string_view path) const;
  const Dso* for_kernel_image(const perfdata::MmapRecord& mmap);
  const Dso* for_module(const perfdata::MmapRecord& mmap);

  store::ImageStore& store_;
  KeptFile kept_file_;
  std::map<std::tuple<Dso::Kind, std::string, BuildId, BuildId, uint64_t>, std::unique_ptr<const Dso>> index_;
  std::map<std::string, BuildId, std::less<>> build_ids_;
  size_t build_id_bytes_ = 0;
  bool is_64_bit_machine_ = true;
  // Where the ELF file starts that a file's mapping at an offset is of.
  absl::flat_hash_map<const Dso*, absl::flat_hash_map<uint64_t, FileOffset>> embedded_starts_;
  std::map<FileKey, NotedFile> noted_files_;
  std::optional<std::pair<FileKey, NotedFile>> noted_exception_;
  absl::flat_hash_map<BuildId, BuildId> first_fingerprints_;
  absl::flat_hash_set<BuildId> shared_build_ids_;
  absl::flat_hash_map<int32_t, Runtime> runtimes_;
  uint64_t generated_count_ = 0;
  std::array<Script, image::script_slot_count> scripts_;
  bool has_scripts_ = false;

  std::string kernel_path_;
  store::RecordedKernel kernel_;
  const Dso* kernel_dso_ = nullptr;
  std::map<int32_t, const Dso*> guest_kernels_;
  std::shared_ptr<const store::BpfSearch> bpf_;
};

}  // namespace sonde::resolve
