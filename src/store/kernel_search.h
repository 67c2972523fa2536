// Finds the symbols of the kernel that was recorded, wherever it was placed, and never those of another.
#pragma once
#include "kernel/kernel.h"
#include "store/file_search.h"
#include "store/kernel_listings.h"

namespace sonde::store {

class KernelSearch {
 public:
  using Found = ImageStore::Found;

  KernelSearch(const SearchOptions& options, const FileSearch& files, kernel::Kernel& running);

  Found open_kernel(const RecordedKernel& kernel) const;
  Found open_module(const RecordedKernel& kernel, const RecordedModule& module) const;

  // Does the slow part of open_kernel, without a word to the user.
  void prefetch(const RecordedKernel& kernel) const;
  // Without a build id to go by, true unless the recording shows otherwise.
  bool could_be_running(const RecordedKernel& kernel) const;
  // An installed one, or null.
  FileSearch::File find_vmlinux(const RecordedKernel& kernel) const;
  BuildId live_build_id(const std::string& notes_path) const;

 private:
  using Listing = KernelListing;

  const Listing& given_listing() const;
  const Listing& live_listing() const;
  const Listing& fresh_listing() const;  // For instructions, which may call BPF programs.
  const Listing& cached_listing(const BuildId& id) const;
  Found open_given_vmlinux(const RecordedKernel& kernel) const;
  Found from_vmlinux(const RecordedKernel& kernel, const FileSearch::File& file) const;
  Found from_listing(const RecordedKernel& kernel, const Listing& listing) const;
  Found from_running_kernel(const RecordedKernel& kernel) const;
  Result<uint64_t> shift_to(const RecordedKernel& kernel, std::optional<LinkAddress> anchor,
                            const std::string& path) const;
  std::optional<LinkAddress> live_module_start(const RecordedModule& module) const;
  std::shared_ptr<const image::Image> listed_module(const RecordedKernel& kernel, const RecordedModule& module) const;
  FileSearch::Paths module_files(const RecordedModule& module) const;
  Found open_kernel_code(const RecordedKernel& kernel) const;
  Found open_kept_code(const RecordedKernel& kernel) const;
  Found open_module_code(const RecordedKernel& kernel, const RecordedModule& module) const;
  Result<std::shared_ptr<const image::KernelCore>> open_core(const RecordedKernel& kernel) const;

  std::string vmlinux_;
  std::string kallsyms_;
  bool ignores_vmlinux_;
  const FileSearch& files_;
  kernel::Kernel& running_;
  Lazy<Listing> given_listing_;
  Lazy<Listing> live_listing_;
  Lazy<Listing> fresh_listing_;
  Lazy<Listing> cached_listing_;  // A store serves one recording, and so one kernel.
};

}  // namespace sonde::store
