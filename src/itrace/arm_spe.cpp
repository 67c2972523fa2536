// Samples of Arm's Statistical Profiling Extension, under the names of events that perf gives them.
#include <linux/perf_event.h>

#include "itrace/decoder.h"
#include "itrace/spe_record.h"
#include "itrace/vector_note.h"

namespace sonde::itrace {
namespace {

using Operation = SpeRecord::Operation;

bool accesses_memory(const SpeRecord& record) {
  return record.operation == Operation::load || record.operation == Operation::store;
}

struct SpeEvent {
  char letter;
  const char* name;
  uint64_t bits = 0;
  bool (*is_for)(const SpeRecord&) = nullptr;

  bool matches(const SpeRecord& record) const { return bits ? (record.events & bits) != 0 : !is_for || is_for(record); }
};

constexpr SpeEvent spe_events[] = {
    {'f', "l1d-miss", spe_event::l1_refill},
    {'f', "l1d-access", spe_event::l1_access},
    {'m', "llc-miss", spe_event::llc_miss},
    {'m', "llc-access", spe_event::llc_access},
    {'t', "tlb-miss", spe_event::tlb_walk},
    {'t', "tlb-access", spe_event::tlb_access},
    {'b', "branch", 0, [](const SpeRecord& record) { return record.operation == Operation::branch; }},
    {'a', "remote-access", spe_event::remote_access},
    {'M', "memory", 0, accesses_memory},
    {'i', "instructions"},
};

// The level is the last one that the operation reached.
uint64_t data_source_of(const SpeRecord& record) {
  if (!accesses_memory(record)) return 0;
  const auto had = [&](uint64_t event) { return (record.events & event) != 0; };
  uint64_t source = record.operation == Operation::load ? PERF_MEM_S(OP, LOAD) : PERF_MEM_S(OP, STORE);
  if (had(spe_event::llc_access | spe_event::llc_miss)) {
    source |= PERF_MEM_S(LVL, L3) | (had(spe_event::llc_miss) ? PERF_MEM_S(LVL, MISS) : PERF_MEM_S(LVL, HIT));
  } else if (had(spe_event::l1_access | spe_event::l1_refill)) {
    source |= PERF_MEM_S(LVL, L1) | (had(spe_event::l1_refill) ? PERF_MEM_S(LVL, MISS) : PERF_MEM_S(LVL, HIT));
  }
  if (had(spe_event::remote_access)) source |= PERF_MEM_S(REMOTE, REMOTE);
  if (had(spe_event::tlb_access | spe_event::tlb_walk))
    source |= PERF_MEM_S(TLB, WK) | (had(spe_event::tlb_walk) ? PERF_MEM_S(TLB, MISS) : PERF_MEM_S(TLB, HIT));
  return source;
}

class SpeDecoder : public Decoder {
 public:
  SpeDecoder(const StoredTrace& trace, const TraceQueue& queue, SampleWriter& writer, std::vector<SpeEvent> events)
      : trace_(trace), queue_(queue), writer_(writer), events_(std::move(events)) {}

  bool step() override {
    if (record_) write(*record_);
    if (packets_.remaining() == 0) {
      if (next_piece_ == queue_.pieces.size()) return false;
      bytes_ = trace_.read_stretch(queue_, next_piece_);
      packets_ = ByteReader(bytes_);
    }
    bool is_damaged = false;
    record_ = SpeRecord::take(packets_, is_damaged);
    if (is_damaged && !is_astray_) writer_.note_gap("a packet is damaged");
    // What follows the damage is the rest of a record.
    if (std::exchange(is_astray_, is_damaged)) record_.reset();
    if (!record_) return true;
    const bool is_timed = record_->ticks && trace_.clock().multiplier != 0;
    time_ = std::max(time_, is_timed ? trace_.clock().nanoseconds(*record_->ticks) : trace_.last_time());
    return true;
  }

 private:
  void write(const SpeRecord& record) {
    const TracedThread thread =
        record.context ? trace_.thread_numbered(*record.context) : trace_.thread_at(queue_, time_);
    perfdata::Sample sample{{.pid = thread.pid, .tid = thread.tid, .time = time_, .cpu = queue_.cpu}};
    sample.misc = static_cast<uint16_t>(mode_of(record.ip));
    sample.ip = record.ip;
    sample.addr = record.operation == Operation::branch ? record.target : record.address;
    sample.period = std::max<uint64_t>(writer_.traced().sample_period, 1);
    sample.weight = record.latency;
    sample.data_src = data_source_of(record);
    sample.phys_addr = record.physical_address;
    VectorNote note;
    if (record.events & spe_event::partial_predicate) note.predicate = 'p';
    if (record.events & spe_event::empty_predicate) note.predicate = 'e';
    if (record.is_on_vectors) sample.raw = std::as_bytes(std::span(&note, 1));
    for (size_t event = 0; event < events_.size(); ++event) {
      if (events_[event].matches(record)) writer_.write(event, sample);
    }
  }

  const StoredTrace& trace_;
  const TraceQueue& queue_;
  SampleWriter& writer_;
  std::vector<SpeEvent> events_;
  size_t next_piece_ = 0;
  Bytes bytes_;
  ByteReader packets_{{}};
  std::optional<SpeRecord> record_;
  bool is_astray_ = false;
};

}  // namespace

Result<Decoders> decode_arm_spe(const StoredTrace& trace, const Choice& choice, SampleWriter& writer) {
  namespace field = perfdata::sample_field;
  const uint64_t fields = field::addr | field::weight | field::data_src | field::phys_addr | field::raw;
  std::vector<SpeEvent> events;
  for (const SpeEvent& event : spe_events) {
    if (!choice.has(event.letter)) continue;
    events.push_back(event);
    writer.add_event({.sample_period = std::max<uint64_t>(writer.traced().sample_period, 1), .sample_type = fields},
                     event.name);
  }
  Decoders decoders;
  for (const auto& [index, queue] : trace.queues())
    decoders.push_back(std::make_unique<SpeDecoder>(trace, queue, writer, events));
  return decoders;
}

}  // namespace sonde::itrace
