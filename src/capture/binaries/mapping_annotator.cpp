#include "capture/binaries/mapping_annotator.h"

#include "stream/record_sink.h"

namespace sonde::capture {

void MappingAnnotator::operator()(const perfdata::MmapRecord& mmap, uint64_t time, Bytes& out) {
  if (mmap.cpu_mode != perfdata::CpuMode::user) return;
  const perfdata::Origin origin{.pid = mmap.pid, .tid = mmap.tid, .time = time, .cpu = 0};
  const BinaryKeeper::Binary binary = binaries_.kept(mmap);
  if (!binary) {
    const perfdata::RuntimeNote* note = mmap.build_id.empty() ? runtimes_.note_of(mmap.pid) : nullptr;
    if (note && noted_runtimes_.emplace(note->copy_id, note->is_foreign).second) {
      perfdata::encode_runtime_note(*note, origin, layout_, out);
    }
    return;
  }
  const std::pair facts(binary->fingerprint, binary->is_foreign);
  const auto [noted, is_new] = noted_files_.try_emplace({std::string(mmap.path), mmap.build_id, mmap.inode}, facts);
  if (!is_new && noted->second == facts) return;
  // The first mapping to be written need not be the first in time, so the rule for all of them has none.
  perfdata::encode_file_note({mmap.path, mmap.build_id, mmap.inode, binary->fingerprint, binary->is_foreign, !is_new},
                             is_new ? stream::timeless_origin : origin, layout_, out);
}

}  // namespace sonde::capture
