// What the decoders of all kinds of traces have in common: they add events to a recording, and write their samples.
#pragma once
#include "itrace/choice.h"
#include "itrace/stored_trace.h"

namespace sonde::itrace {

class SampleWriter {
 public:
  // `traced` is the event that the trace belongs to.
  SampleWriter(const perfdata::EventTable& recorded, const perfdata::Attr& traced, uint64_t skipped);

  // Gives it an id, and the fields that say where and when. Without a name, it has the usual one. Returns its index.
  size_t add_event(perfdata::Attr attr, std::string name = {});
  const std::vector<perfdata::Event>& events() const { return events_; }
  const perfdata::Attr& traced() const { return traced_; }

  void write(size_t event, perfdata::Sample& sample);
  Bytes& records() { return records_; }

  // The trace could not be followed, and what comes before its next point of synchronization is left out.
  void note_gap(const std::string& why) { ++gaps_[why]; }
  const std::map<std::string, uint64_t>& gaps() const { return gaps_; }

 private:
  const perfdata::EventTable& recorded_;
  perfdata::Attr traced_;
  uint64_t to_skip_;
  uint64_t last_id_ = 1'000'000'000;
  std::vector<perfdata::Event> events_;
  std::vector<perfdata::SampleLayout> layouts_;
  Bytes records_;
  std::map<std::string, uint64_t> gaps_;
};

// Of one queue.
class Decoder {
 public:
  virtual ~Decoder() = default;

  // Writes some samples, all of the time that time() gave before. False at the end of the trace.
  virtual bool step() = 0;
  uint64_t time() const { return time_; }

 protected:
  uint64_t time_ = 0;
};
using Decoders = std::vector<std::unique_ptr<Decoder>>;

inline perfdata::CpuMode mode_of(uint64_t address) {
  return address >> 63 ? perfdata::CpuMode::kernel : perfdata::CpuMode::user;
}

// The arguments must outlive the decoders.
Result<Decoders> decode_intel_pt(const StoredTrace& trace, const Choice& choice, SampleWriter& writer);
Result<Decoders> decode_coresight(const StoredTrace& trace, const Choice& choice, SampleWriter& writer);
Result<Decoders> decode_arm_spe(const StoredTrace& trace, const Choice& choice, SampleWriter& writer);

}  // namespace sonde::itrace
