#include "capture/binaries/keeping_stage.h"

#include "base/lost_pages.h"
#include "capture/live_run.h"
#include "image/vdso.h"

namespace sonde::capture {
namespace {

// In an MMAP2 record the build id takes the place of the device and inode, so the record's size stays.
void put_build_id(std::byte* record, const BuildId& id) {
  constexpr size_t field_offset = sizeof(perfdata::RecordHeader) + 2 * sizeof(int32_t) + 3 * sizeof(uint64_t);
  constexpr size_t bytes_offset = 4;
  std::array<std::byte, bytes_offset + BuildId::max_size> field{static_cast<std::byte>(id.bytes().size())};
  std::ranges::copy(id.bytes(), field.begin() + bytes_offset);
  store_at(record + field_offset, field);
  store_at<uint16_t>(record + offsetof(perfdata::RecordHeader, misc),
                     perfdata::Record(record).misc() | perfdata::misc_flag::mmap_build_id);
}

class BinariesFeature : public CaptureFeature {
 public:
  Result<bool> prepare(LiveRun& run) override { return run.options().names_code; }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    read_lost_file_pages_as_zeros();
    stage_.emplace(slot.input, run.binaries(), run.jit_files() ? &*run.jit_files() : nullptr, slot.next).follow_exits();
    return *stage_;
  }

  void end_file(perfdata::Features&, std::vector<perfdata::BuildIdEntry>& files) override {
    for (perfdata::BuildIdEntry& file : files) {
      if (file.path != image::vdso_name) continue;
      if (const auto vdso = image::open_own_vdso()) file.build_id = (*vdso)->build_id();
    }
    stage_->complete_build_ids(files);
  }

 private:
  std::optional<KeepingStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_binaries_feature() { return std::make_unique<BinariesFeature>(); }

KeepingStage::KeepingStage(const perfdata::EventTable& events, BinaryKeeper& binaries, JitKeeper* jit_files,
                           stream::RecordSink& next)
    : events_(events),
      binaries_(binaries),
      jit_files_(jit_files),
      next_(next),
      fills_build_ids_(std::ranges::any_of(events.all(), [](const auto& event) { return event.attr.build_id != 0; })) {}

Result<> KeepingStage::write(const stream::Chunk& chunk) {
  std::shared_ptr<Bytes> changed;
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    if (record.type() == perfdata::RecordType::sample) return;
    const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
    if (!decoded) return;
    if (audit_) audit_->note(*decoded, events_.time_of(record));
    if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded)) {
      binaries_.note_task(*task);
      if (jit_files_) jit_files_->note_task(*task);
    }
    const auto* mmap = std::get_if<perfdata::MmapRecord>(&*decoded);
    const BuildId missing = mmap ? keep(*mmap, events_.time_of(record)) : BuildId();
    if (missing.empty()) return;
    if (!changed) changed = std::make_shared<Bytes>(*chunk);
    put_build_id(changed->data() + (record.bytes().data() - chunk->data()), missing);
  });
  return next_.write(changed ? changed : chunk);
}

// Returns the build id that is to be put into the record, if any.
BuildId KeepingStage::keep(const perfdata::MmapRecord& mmap, uint64_t time) {
  const BinaryKeeper::Binary binary = binaries_.keep(mmap);
  if (jit_files_) jit_files_->note_mapping(mmap, time, binary || !mmap.build_id.empty());
  if (!binary || !mmap.build_id.empty()) return {};
  if (fills_build_ids_ && mmap.has_details) return binary->build_id;
  const auto [entry, is_new] = unwritten_build_ids_.emplace(binary->path, binary->build_id);
  if (entry->second != binary->build_id) entry->second = {};
  return {};
}

Result<> KeepingStage::end_round(double backlog) {
  const ExitAudit::Findings findings = audit_ ? audit_->look() : ExitAudit::Findings();
  for (const int32_t pid : findings.ended_processes) {
    binaries_.forget(pid);
    if (jit_files_) jit_files_->forget(pid);
  }
  Bytes exits;
  for (const perfdata::TaskRecord& exit : findings.unreported)
    perfdata::encode_side_band(exit, {.pid = exit.pid, .tid = exit.tid, .time = exit.time, .cpu = 0}, events_.layout(0),
                               exits);
  SONDE_TRY(next_.send(std::move(exits)));
  return next_.end_round(backlog);
}

void KeepingStage::complete_build_ids(std::vector<perfdata::BuildIdEntry>& files) const {
  for (perfdata::BuildIdEntry& file : files) {
    const auto found = unwritten_build_ids_.find(file.path);
    if (file.build_id.empty() && found != unwritten_build_ids_.end()) file.build_id = found->second;
  }
  std::erase_if(files, [](const perfdata::BuildIdEntry& file) { return file.build_id.empty(); });
}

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
