#include "capture/bpf/bpf_stage.h"

#include <fmt/format.h>

#include "capture/live_run.h"
#include "perfdata/side_band.h"

namespace sonde::capture {
namespace {

// Beyond this, programs that have come and gone keep only their names.
constexpr size_t max_bytes_of_unloaded_bpf = 32 << 20;
constexpr uint16_t bpf_symbol_kind = 1;

class BpfFeature : public CaptureFeature {
 public:
  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    using enum BpfStage::Hears;
    if (!run.options().session.sampling.bpf_events || !run.session().samples_kernel()) return slot.next;
    return stage_.emplace(kernel::real_loaded_bpf(), slot.input,
                          run.target().kind == Target::Kind::cpus ? every_load : only_the_targets_loads, run.notes(),
                          slot.next);
  }

  void end_file(perfdata::Features& features, std::vector<perfdata::BuildIdEntry>&) override {
    if (!stage_) return;
    stage_->describe(features);
    stage_->forget_unloaded();
  }

 private:
  std::optional<BpfStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_bpf_feature() { return std::make_unique<BpfFeature>(); }

Result<> BpfStage::write(const stream::Chunk& chunk) {
  uint64_t latest = latest_time_;
  if (hears_ != Hears::every_load && !is_refused_) {
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      latest = std::max(latest, events_.time_of(record));
      if (record.type() != perfdata::RecordType::bpf_event || record.body().size() < sizeof(BpfEventBody)) return;
      heard_of_.push_back(load<BpfEventBody>(record.body().data()).id);
    });
  }
  SONDE_TRY(next_.write(chunk));
  SONDE_TRY(look_for_programs());
  latest_time_ = latest;
  return {};
}

Result<> BpfStage::end_round(double backlog) {
  SONDE_TRY(look_for_programs());
  return next_.end_round(backlog);
}

Result<> BpfStage::look_for_programs() {
  const bool announces = !std::exchange(has_looked_, true) || hears_ != Hears::every_load;
  Bytes records;
  while (!is_refused_) {
    const kernel::SysResult<uint32_t> id = loaded_.next_id(last_id_);
    if (!id && id.error() != ENOENT) {
      is_refused_ = true;
      notes_.detail(fmt::format("cannot list the BPF programs: {}; see `sonde doctor`", errno_text(id.error())));
    }
    if (!id) break;
    last_id_ = *id;
    const Program program = read_program(*id);
    Bytes already_said;
    if (program && announces) announce(*program, std::ranges::count(heard_of_, *id) ? already_said : records);
  }
  heard_of_.clear();
  return next_.send(std::move(records));
}

BpfStage::Program BpfStage::read_program(uint32_t id) {
  kernel::SysResult<perfdata::BpfProgram> program = loaded_.program(id);
  if (!program) notes_.detail(fmt::format("cannot read BPF program {}: {}", id, errno_text(program.error())));
  if (!program || program->info.nr_jited_ksyms == 0) return nullptr;

  if (bytes_since_drop_ > max_bytes_of_unloaded_bpf) forget_unloaded();
  bytes_since_drop_ += sizeof *program + program->arrays.size();
  if (program->info.btf_id != 0) program->types = read_types(program->info.btf_id);
  return programs_[id] = std::make_shared<const perfdata::BpfProgram>(*std::move(program));
}

// The programs of one object file share a table.
std::shared_ptr<const perfdata::BpfTypes> BpfStage::read_types(uint32_t btf_id) {
  if (auto known = types_[btf_id].lock()) return known;
  kernel::SysResult<Bytes> table = loaded_.types(btf_id);
  if (!table) return nullptr;
  bytes_since_drop_ += table->size();
  auto types = std::make_shared<const perfdata::BpfTypes>(*std::move(table));
  types_[btf_id] = types;
  return types;
}

// The program was not there at the last look, so every sample in it is later than the records before that look. Their
// latest time is thus early enough to name those samples, and late enough to keep the rounds in order.
void BpfStage::announce(const perfdata::BpfProgram& program, Bytes& out) {
  const perfdata::Origin origin{.pid = 0, .tid = 0, .time = latest_time_, .cpu = 0};
  const perfdata::SampleLayout& layout = events_.layout(0);
  for (const perfdata::BpfFunction& function : program.functions()) {
    // Nor was there word of the programs that made room for it, whose names perf would go on using.
    auto old = announced_.lower_bound(function.address + function.size);
    while (old != announced_.begin() && std::prev(old)->first + std::prev(old)->second > function.address) {
      --old;
      perfdata::encode_side_band(perfdata::KsymbolRecord{old->first, old->second, bpf_symbol_kind, true}, origin,
                                 layout, out);
      old = announced_.erase(old);
    }
    announced_[function.address] = function.size;
    perfdata::encode_side_band(
        perfdata::KsymbolRecord{function.address, function.size, bpf_symbol_kind, false, function.name}, origin, layout,
        out);
  }
  Bytes body;
  ByteWriter(body).write<BpfEventBody>({.id = program.info.id, .tag = std::to_array(program.info.tag)});
  layout.encode_trailer(origin, body);
  perfdata::encode_record(perfdata::RecordType::bpf_event, 0, body, out);
}

void BpfStage::describe(perfdata::Features& features) const { perfdata::encode_bpf_programs(programs_, features); }

void BpfStage::forget_unloaded() {
  std::erase_if(programs_, [this](const auto& entry) { return loaded_.next_id(entry.first - 1) != entry.first; });
  std::erase_if(types_, [](const auto& entry) { return entry.second.expired(); });
  bytes_since_drop_ = 0;
}

}  // namespace sonde::capture
