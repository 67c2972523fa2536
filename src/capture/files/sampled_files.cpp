#include "capture/files/sampled_files.h"

#include "image/vdso.h"
#include "store/build_id_cache.h"

namespace sonde::capture {
namespace {

constexpr int sampled_page_shift = 12;
constexpr size_t pages_between_sweeps = 200'000;

}  // namespace

void SampledFiles::add_mapping(const perfdata::MmapRecord& mmap) {
  if (mmap.is_data || mmap.length == 0 || mmap.path.starts_with("//")) return;
  // The kernel's record has the name of a symbol after its own.
  const std::string_view path = mmap.path.starts_with(store::kallsyms_name)
                                    ? store::kallsyms_name
                                    : image::mapped_file_name(mmap.path, mmap.start);
  File& file = files_[{std::string(path), mmap.build_id}];
  file.cpu_mode = mmap.cpu_mode;
  if (file.is_sampled) return;
  const uint64_t last = mmap.start + std::min(mmap.length - 1, UINT64_MAX - mmap.start);
  file.ranges.push_back({mmap.start >> sampled_page_shift, last >> sampled_page_shift});
}

void SampledFiles::add_sample(const perfdata::Sample& sample) {
  uint64_t last_page = UINT64_MAX;
  const auto hit = [&](uint64_t address) {
    const uint64_t page = address >> sampled_page_shift;
    if (std::exchange(last_page, page) != page) pages_.insert(page);
  };
  hit(sample.ip);
  for (size_t i = 0; i < sample.callchain.size(); ++i) hit(sample.callchain[i]);
  for (size_t i = 0; i < sample.branches.size(); ++i) {
    hit(sample.branches[i].from);
    hit(sample.branches[i].to);
  }
  has_raw_stacks_ |= !sample.user_stack.empty();
}

void SampledFiles::end_round() {
  if (pages_.size() >= pages_between_sweeps) sweep();
}

void SampledFiles::sweep() {
  std::vector<uint64_t> pages(pages_.begin(), pages_.end());
  std::ranges::sort(pages);
  const auto is_hit = [&](PageRange range) {
    const auto holds = [range](const std::vector<uint64_t>& sorted) {
      const auto page = std::ranges::lower_bound(sorted, range.first);
      return page != sorted.end() && *page <= range.last;
    };
    return holds(pages) || holds(older_pages_);
  };
  for (auto& [key, file] : files_) {
    if (std::ranges::none_of(file.ranges, is_hit)) continue;
    file.is_sampled = true;
    file.ranges = std::vector<PageRange>();
  }
  older_pages_ = std::move(pages);
  pages_.clear();
}

std::vector<perfdata::BuildIdEntry> SampledFiles::files(Which which) {
  sweep();
  std::vector<perfdata::BuildIdEntry> entries;
  for (const auto& [key, file] : files_) {
    // A stack that is still to be unwound can lead into any of a user's files.
    const bool may_be_needed = file.is_sampled || (has_raw_stacks_ && file.cpu_mode == perfdata::CpuMode::user);
    if (which == Which::all || may_be_needed) entries.push_back({file.cpu_mode, -1, key.second, key.first});
  }
  return entries;
}

}  // namespace sonde::capture
