#include "resolve/generated_code.h"

#include <unistd.h>

#include <ctime>
#include <ranges>

#include <fmt/format.h>

#include "image/jit/jit_dump.h"
#include "resolve/growing_jit_file.h"

namespace sonde::resolve {
namespace {

bool is_known_binary(const Dso& dso) { return !dso.identity().build_id.empty() || !dso.identity().fingerprint.empty(); }

}  // namespace

void GeneratedCode::learn_clock(const perfdata::EventTable& events) {
  clock_is_monotonic_ = events.size() > 0 && events[0].attr.use_clockid && events[0].attr.clockid == CLOCK_MONOTONIC;
}

void GeneratedCode::note_mapping(const perfdata::MmapRecord& mmap, const Dso& dso, uint64_t time) {
  // Any file that is not known to be a binary may be mere memory, as a memfd is.
  if (is_known_binary(dso) || mmap.path.starts_with("[v")) return;
  std::vector<Names>& holders = by_process_[mmap.pid];
  Names& names = holders.empty() ? holders.emplace_back() : holders.back();
  if (!names.map.dso) names.map.dso = dsos_.for_perf_map(mmap.pid);
  const bool is_dump = image::is_jit_dump_path(mmap.path);
  names.is_followed |= is_dump || dso.kind() == Dso::Kind::generated ||
                       (!mmap.is_data && (mmap.path.ends_with(" (deleted)") || mmap.path.starts_with("/dev/shm/")));
  if (!is_dump) return;
  const Dso* dump = dsos_.for_jit_dump(mmap);
  if (names.dumps.empty() || names.dumps.back().dso != dump) names.dumps.push_back({dump, time});
}

void GeneratedCode::note_task(const perfdata::TaskRecord& task, uint64_t time) {
  const auto found = task.pid == task.tid ? by_process_.find(task.pid) : by_process_.end();
  if (found == by_process_.end() || !found->second.back().map.dso) return;
  found->second.back().has_exited = true;
  if (!task.is_exit) found->second.push_back({.born = std::max(time, found->second.back().born)});
}

std::vector<int32_t> GeneratedCode::read_new_names() {
  std::vector<int32_t> changed;
  for (auto& [pid, holders] : by_process_) {
    Names& names = holders.back();
    if (!names.is_followed) continue;
    // Its first thread may have ended before the others.
    names.is_followed = !names.has_exited || ::access(fmt::format("/proc/{}", pid).c_str(), F_OK) == 0;
    const auto read_more = [&](File& file) {
      if (!file.growing) file.growing = std::make_shared<GrowingJitFile>(*file.dso);
      return file.growing->read_more(dsos_, store_);
    };
    bool has_more = read_more(names.map);
    for (File& dump : names.dumps) has_more |= read_more(dump);
    if (has_more) changed.push_back(pid);
  }
  return changed;
}

// A forked child may still run what a process that has ended generated.
void GeneratedCode::keep_only(const std::function<bool(int32_t)>& is_known, absl::flat_hash_set<const Dso*>& dsos) {
  for (auto& [pid, holders] : by_process_) {
    const Names* current = is_known(pid) ? &holders.back() : nullptr;
    std::erase_if(holders, [&](const Names& names) { return &names != current && !dsos.contains(names.map.dso); });
  }
  absl::erase_if(by_process_, [](const auto& entry) { return entry.second.empty(); });
  const auto list = [&](const File& file) {
    dsos.insert(file.dso);
    if (file.growing) file.growing->list_dsos(dsos);
  };
  for (const auto& [pid, holders] : by_process_) {
    for (const Names& names : holders) {
      list(names.map);
      std::ranges::for_each(names.dumps, list);
    }
  }
}

std::optional<GeneratedCode::Location> GeneratedCode::find(int32_t pid, const Mapping* mapping, RuntimeAddress address,
                                                           uint64_t time) const {
  const Dso* mapped = mapping ? mapping->dso : nullptr;
  if (mapped && mapped->kind() == Dso::Kind::file && (is_known_binary(*mapped) || mapped->image())) return std::nullopt;
  if (const auto place = find_in_process(pid, address, time)) return place;
  // A forked child runs what its parent generated.
  const bool is_inherited = mapped && mapped->kind() == Dso::Kind::generated && mapped->identity().pid != pid;
  return is_inherited ? find_in_process(mapped->identity().pid, address, time) : std::nullopt;
}

std::optional<GeneratedCode::Location> GeneratedCode::find_in_process(int32_t pid, RuntimeAddress address,
                                                                      uint64_t time) const {
  const auto found = by_process_.find(pid);
  if (found == by_process_.end()) return std::nullopt;
  const auto later = std::ranges::upper_bound(found->second, time, {}, &Names::born);
  if (later == found->second.begin() || !later[-1].map.dso) return std::nullopt;
  const Names& names = later[-1];
  // Each program that a process executes has one, and only the last few can still name its code.
  constexpr size_t max_dumps_searched = 16;
  const auto unannounced = std::ranges::upper_bound(names.dumps, time, {}, &File::announced);
  const auto dumps = std::span(names.dumps.begin(), unannounced);
  for (const File& dump : dumps.last(std::min(dumps.size(), max_dumps_searched)) | std::views::reverse) {
    if (const auto place = find_in_dump(dump, names.map.dso, address, time)) return place;
  }
  const Dso* map = names.map.growing ? names.map.growing->part_at(address) : names.map.dso;
  if (!map || !map->image() || !map->image()->symbol_at(LinkAddress{raw(address)})) return std::nullopt;
  return Location{map, FileOffset{raw(address)}};
}

std::optional<GeneratedCode::Location> GeneratedCode::find_in_dump(const File& dump, const Dso* map,
                                                                   RuntimeAddress address, uint64_t time) const {
  if (dump.growing) {
    const Dso* part = dump.growing->part_at(address);
    const auto place =
        part ? static_cast<const image::JitDump*>(part->image())->latest_place_of(address) : std::nullopt;
    return place ? std::optional(Location{part, *place}) : std::nullopt;
  }
  const auto* file = static_cast<const image::JitDump*>(dump.dso->image());
  if (!file) return std::nullopt;
  // Without `-k mono` the clocks differ, but a runtime writes its first record just after it announces the file.
  if (!clock_is_monotonic_ && dump.announced != 0) time = time - dump.announced + file->first_time();
  const auto place = file->place_of(address, time);
  if (!place) return std::nullopt;
  // The CPU's timestamps cannot be compared with those of samples.
  const bool is_in_doubt = file->has_cpu_timestamps() && !place->is_only_owner;
  if (!place->offset || is_in_doubt) return Location{map, FileOffset{raw(address)}, false};
  return Location{dump.dso, *place->offset, place->is_only_owner};
}

}  // namespace sonde::resolve
