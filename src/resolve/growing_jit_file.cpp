#include "resolve/growing_jit_file.h"

#include <sys/stat.h>

#include <fmt/format.h>

#include "base/wall_time.h"
#include "image/jit/jit_dump.h"
#include "image/jit/perf_map.h"

namespace sonde::resolve {

bool GrowingJitFile::read_more(DsoTable& dsos, store::ImageStore& store) {
  struct stat status{};
  if (!fd_ || ::fstat(fd_.get(), &status) != 0 || status.st_nlink == 0) {
    // Many processes that generate code never name it, so they are asked ever less often.
    const auto time = std::chrono::steady_clock::now();
    if (time < next_search_) return false;
    next_search_ = time + std::min<std::chrono::nanoseconds>((time - first_search_) / 4, std::chrono::seconds(2));
    Result<UniqueFd> opened = store.open_growing_jit_file(dsos.jit_file_of(whole_->identity()));
    if (opened && *opened) fd_ = *std::move(opened);
    if (!fd_ || ::fstat(fd_.get(), &status) != 0) return false;
  }
  const std::pair<int64_t, uint64_t> now(status.st_size, nanoseconds_of(status.st_mtim));
  if (std::exchange(seen_, now) == now) return false;
  if (bytes_before(read_until_) != last_read_) read_until_ = 0;
  const bool has_more = image::is_jit_dump_path(whole_->path()) ? read_more_records(dsos)
                                                                : read_more_lines(status.st_size, dsos, store.notes());
  last_read_ = bytes_before(read_until_);
  return has_more;
}

std::string GrowingJitFile::bytes_before(uint64_t end) const {
  std::string bytes(std::min<uint64_t>(end, 256), '\0');
  bytes.resize(read_fully_at(fd_.get(), std::as_writable_bytes(std::span(bytes)), end - bytes.size()).value_or(0));
  return bytes;
}

bool GrowingJitFile::read_more_lines(uint64_t size, DsoTable& dsos, Notes& notes) {
  constexpr uint64_t max_at_once = 256 << 20;
  std::string text(std::min(size - std::min(size, read_until_), max_at_once), '\0');
  text.resize(read_fully_at(fd_.get(), std::as_writable_bytes(std::span(text)), read_until_).value_or(0));
  text.resize(text.rfind('\n') + 1);
  if (text.empty()) return false;
  read_until_ += text.size();
  const Dso* part = dsos.for_part_of(*whole_, image::make_perf_map(whole_->path(), std::move(text), notes));
  for (const image::Symbol& symbol : part->image()->symbols())
    cover(RuntimeAddress{raw(symbol.start)}, symbol.size, part);
  return true;
}

bool GrowingJitFile::read_more_records(DsoTable& dsos) {
  const auto dump = image::JitDump::open(fmt::format("/proc/self/fd/{}", fd_.get()), read_until_);
  if (!dump || (*dump)->placements().empty()) return false;
  read_until_ = (*dump)->resume_place();
  const Dso* part = dsos.for_part_of(*whole_, *dump);
  for (const image::JitPlacement& placement : (*dump)->placements()) {
    cover(placement.start, (*dump)->symbols()[placement.function].size, part);
  }
  return true;
}

void GrowingJitFile::cover(RuntimeAddress start, uint64_t size, const Dso* part) {
  const RuntimeAddress end = start + size;
  if (end <= start) return;
  for (const RuntimeAddress edge : {start, end}) {
    const auto split = pieces_.upper_bound(edge);
    if (split == pieces_.end() || split->second.start >= edge) continue;
    const Piece before{std::exchange(split->second.start, edge), split->second.part};
    pieces_[edge] = before;
  }
  pieces_.erase(pieces_.upper_bound(start), pieces_.upper_bound(end));
  pieces_[end] = {start, part};
}

const Dso* GrowingJitFile::part_at(RuntimeAddress address) const {
  const auto found = pieces_.upper_bound(address);
  return found != pieces_.end() && found->second.start <= address ? found->second.part : nullptr;
}

void GrowingJitFile::list_dsos(absl::flat_hash_set<const Dso*>& dsos) const {
  for (const auto& [end, piece] : pieces_) dsos.insert(piece.part);
}

}  // namespace sonde::resolve
