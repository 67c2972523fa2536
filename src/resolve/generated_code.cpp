#include "resolve/generated_code.h"

#include <ctime>
#include <ranges>

#include "image/jit_dump.h"

namespace sonde::resolve {

void GeneratedCode::learn_clock(const perfdata::EventTable& events) {
  clock_is_monotonic_ = events.size() > 0 && events[0].attr.use_clockid && events[0].attr.clockid == CLOCK_MONOTONIC;
}

void GeneratedCode::note_mapping(const perfdata::MmapRecord& mmap, const Dso& dso, uint64_t time) {
  // A file with a build id is a binary. Any other may be mere memory, as a memfd is.
  if (!dso.identity().build_id.empty() || mmap.path == "[vdso]") return;
  Names& names = by_process_[mmap.pid];
  if (!names.map) names.map = dsos_.for_perf_map(mmap.pid);
  if (!image::is_jit_dump_path(mmap.path)) return;
  const Dso* dump = dsos_.for_jit_dump(mmap);
  if (names.dumps.empty() || names.dumps.back().dso != dump) names.dumps.push_back({dump, time});
}

// A forked child may still run what a process that has ended generated.
void GeneratedCode::keep_only(const std::function<bool(int32_t)>& is_known, absl::flat_hash_set<const Dso*>& dsos) {
  absl::erase_if(by_process_,
                 [&](const auto& entry) { return !is_known(entry.first) && !dsos.contains(entry.second.map); });
  for (const auto& [pid, names] : by_process_) {
    dsos.insert(names.map);
    for (const Dump& dump : names.dumps) dsos.insert(dump.dso);
  }
}

std::optional<GeneratedCode::Place> GeneratedCode::find(int32_t pid, const Mapping* mapping, RuntimeAddress address,
                                                        uint64_t time) const {
  const Dso* mapped = mapping ? mapping->dso : nullptr;
  if (mapped && mapped->kind() == Dso::Kind::file && (!mapped->identity().build_id.empty() || mapped->image())) {
    return std::nullopt;
  }
  if (const auto place = find_in_process(pid, address, time)) return place;
  // A forked child runs what its parent generated.
  const bool is_inherited = mapped && mapped->kind() == Dso::Kind::generated && mapped->identity().pid != pid;
  return is_inherited ? find_in_process(mapped->identity().pid, address, time) : std::nullopt;
}

std::optional<GeneratedCode::Place> GeneratedCode::find_in_process(int32_t pid, RuntimeAddress address,
                                                                   uint64_t time) const {
  const auto found = by_process_.find(pid);
  if (found == by_process_.end()) return std::nullopt;
  const Names& names = found->second;
  for (const Dump& dump : names.dumps | std::views::reverse) {
    if (const auto place = dump.announced <= time ? find_in_dump(dump, names.map, address, time) : std::nullopt)
      return place;
  }
  const image::Image* map = names.map->image();
  if (!map || !map->symbol_at(LinkAddress{raw(address)})) return std::nullopt;
  return Place{names.map, FileOffset{raw(address)}};
}

std::optional<GeneratedCode::Place> GeneratedCode::find_in_dump(const Dump& dump, const Dso* map,
                                                                RuntimeAddress address, uint64_t time) const {
  const auto* file = static_cast<const image::JitDump*>(dump.dso->image());
  if (!file) return std::nullopt;
  // Without `-k mono` the clocks differ, but a runtime writes its first record just after it announces the file.
  if (!clock_is_monotonic_ && dump.announced != 0) time = time - dump.announced + file->first_time();
  const auto place = file->place_of(address, time);
  if (!place) return std::nullopt;
  if (!place->offset) return Place{map, FileOffset{raw(address)}, false};
  return Place{dump.dso, *place->offset, place->is_only_owner};
}

}  // namespace sonde::resolve
