#include "profile/tables/used_frames.h"

namespace sonde::profile {
namespace {

enum Role : uint8_t { sampled_role = 1, stack_role = 2 };

struct FileFrames {
  const resolve::Dso* dso;
  std::vector<std::pair<FileOffset, UsedFrame>> frames;
};

std::vector<uint8_t> find_roles(std::span<const Histogram> histograms, size_t frame_count) {
  std::vector<uint8_t> roles(frame_count);
  const auto mark = [&](resolve::FrameId frame, Role role) { roles[static_cast<size_t>(frame)] |= role; };
  for (const Histogram& histogram : histograms) {
    for (const auto& [kind, weight] : histogram.kinds.entries()) {
      mark(kind.sampled, sampled_role);
      if (kind.callers != Histogram::no_stack) mark(kind.innermost, stack_role);
    }
    for (const resolve::FrameId frame : histogram.stacks.runs().items()) mark(frame, stack_role);
  }
  return roles;
}

// The kernel's symbols may still be loading, so it comes last.
std::vector<FileFrames> group_by_file(std::span<const uint8_t> roles, const resolve::FrameTable& frames) {
  std::vector<FileFrames> files;
  absl::flat_hash_map<const resolve::Dso*, size_t> numbers;
  for (uint32_t index = 0; index < roles.size(); ++index) {
    if (roles[index] == 0) continue;
    const UsedFrame used{resolve::FrameId{index}, (roles[index] & sampled_role) != 0, (roles[index] & stack_role) != 0};
    const resolve::FrameKey& key = frames[used.frame];
    const auto [number, is_new] = numbers.try_emplace(key.dso, files.size());
    if (is_new) files.push_back({key.dso});
    files[number->second].frames.emplace_back(key.offset, used);
  }
  std::ranges::stable_partition(files, [](const FileFrames& file) { return !file.dso || !file.dso->in_kernel(); });
  return files;
}

}  // namespace

std::vector<UsedFrame> list_used_frames(std::span<const Histogram> histograms, const resolve::FrameTable& frames,
                                        WorkerPool& pool, const std::function<void(const UsedFrame&)>& look_up) {
  std::vector<FileFrames> files = group_by_file(find_roles(histograms, frames.size()), frames);
  // A file's first frame loads its tables, and others of it would only wait for that.
  pool.for_each(files.size(), [&](size_t file, size_t) {
    // Stray addresses share nothing. As they came is also the order of the stacks that will ask for them.
    if (files[file].dso) std::ranges::sort(files[file].frames, {}, &std::pair<FileOffset, UsedFrame>::first);
    look_up(files[file].frames.front().second);
  });
  std::vector<UsedFrame> all;
  all.reserve(frames.size());
  for (const FileFrames& file : std::exchange(files, {})) {
    for (const auto& [offset, used] : file.frames) all.push_back(used);
  }
  constexpr size_t ahead = 8;
  pool.for_each_of(all.size(), [&](size_t i) {
    if (i + ahead < all.size()) frames.prefetch(all[i + ahead].frame);
    look_up(all[i]);
  });
  return all;
}

}  // namespace sonde::profile
