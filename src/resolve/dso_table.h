// Works out what each mapping is of, and keeps one Dso for each, shared by all processes.
#pragma once
#include <map>

#include <absl/container/flat_hash_set.h>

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
  explicit DsoTable(store::ImageStore& store) : store_(store) {}

  // Takes the build ids and the kernel's release. A pipe may bring more of them with each batch.
  void learn(const perfdata::Features& features, bool are_from_header);

  // While recording: the descriptor by which the recorder holds a mapping's file open, or -1.
  using KeptFile = std::function<int(const perfdata::MmapRecord&)>;
  void use_kept_files(KeptFile kept_file) { kept_file_ = std::move(kept_file); }

  const Dso* for_user_mapping(const perfdata::MmapRecord& mmap);
  const Dso* for_perf_map(int32_t pid);
  const Dso* for_jit_dump(const perfdata::MmapRecord& mmap);
  const Dso* for_kernel_mapping(const perfdata::MmapRecord& mmap);  // Null for a name of no known form.
  const Dso* for_kernel_symbol(const perfdata::KsymbolRecord& symbol);

  // Drops the others, except the kernel's. Returns the kept descriptors that are still in use.
  absl::flat_hash_set<int> keep_only(const absl::flat_hash_set<const Dso*>& wanted);

  const store::RecordedKernel& kernel() const { return kernel_; }

 private:
  const Dso* intern(Dso::Identity identity, uint64_t start, std::function<Dso::Opened()> open);
  Dso::Opened open_kept(int fd, const store::RecordedFile& file) const;
  BuildId build_id_of(const perfdata::MmapRecord& mmap, std::string_view path) const;
  const Dso* for_kernel_image(const perfdata::MmapRecord& mmap);
  const Dso* for_module(const perfdata::MmapRecord& mmap);

  store::ImageStore& store_;
  KeptFile kept_file_;
  std::map<std::tuple<Dso::Kind, std::string, BuildId, uint64_t>, std::unique_ptr<const Dso>> index_;
  std::map<std::string, BuildId, std::less<>> build_ids_;
  size_t build_id_bytes_ = 0;

  std::string kernel_path_;
  store::RecordedKernel kernel_;
  const Dso* kernel_dso_ = nullptr;
  std::shared_ptr<const store::BpfSearch> bpf_;
};

}  // namespace sonde::resolve
