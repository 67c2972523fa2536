// The hardware trace in a recording, and what its other records say of the time and the threads.
#pragma once
#include <map>
#include <set>

#include "perfdata/trace_stretch.h"
#include "resolve/recording.h"

namespace sonde::itrace {

// Whether the recording's header announces a trace.
bool has_trace(const perfdata::Metadata& metadata);

// From the CPU's counter to the time of records.
struct TraceClock {
  uint64_t nanoseconds(uint64_t ticks) const;

  uint64_t shift = 0;
  uint64_t multiplier = 0;  // 0 if the recording does not say.
  uint64_t zero = 0;
  uint64_t cycles = 0;  // These two are for a counter of fewer than 64 bits.
  uint64_t mask = UINT64_MAX;
};

// What one buffer received: that of a CPU, or else that of a thread.
struct TraceQueue {
  struct Piece {
    uint64_t file_offset;
    uint64_t size;
    uint64_t position;   // In all that the buffer ever held.
    uint64_t reference;  // The counter, when the piece was copied.
  };
  struct Stretch : perfdata::TraceStretch {
    perfdata::Origin origin;
  };
  uint32_t cpu = perfdata::no_cpu;
  int32_t tid = perfdata::no_task;
  std::vector<Piece> pieces;
  std::vector<Stretch> stretches;
};

struct TracedThread {
  int32_t pid = perfdata::no_task;
  int32_t tid = perfdata::no_task;
};

class StoredTrace {
 public:
  enum class Kind : uint32_t { none, intel_pt, intel_bts, coresight, arm_spe };

  // Goes once through the file, which cannot be a pipe.
  static Result<std::unique_ptr<StoredTrace>> read(const std::string& path, resolve::RecordingOptions options,
                                                   Notes& notes);

  Kind kind() const { return kind_; }
  uint64_t setting(size_t index) const { return index < settings_.size() ? settings_[index] : 0; }
  size_t setting_count() const { return settings_.size(); }
  const TraceClock& clock() const { return clock_; }
  const std::map<uint32_t, TraceQueue>& queues() const { return queues_; }
  resolve::Recording& recording() const { return *recording_; }
  uint64_t last_time() const { return last_time_; }

  // The bytes of the piece `next`, and of those that follow it without a gap. Moves `next` past them.
  Bytes read_stretch(const TraceQueue& queue, size_t& next) const;
  Bytes read_piece(const TraceQueue::Piece& piece) const;
  Bytes read_range(const TraceQueue& queue, uint64_t position, uint64_t size) const;  // Within one piece.
  size_t losses() const { return cuts_.size(); }
  std::optional<uint64_t> hardware_id(uint32_t cpu) const;  // As the kernel gave it to that CPU's tracer.
  TracedThread thread_at(const TraceQueue& queue, uint64_t time) const;
  TracedThread thread_numbered(int32_t tid) const;

 private:
  void observe(perfdata::Record record, uint64_t offset, const perfdata::Metadata& metadata);
  void sort_stretches();
  void append_from_file(uint64_t offset, uint64_t size, Bytes& out) const;
  void note_running(perfdata::Record record, const perfdata::Metadata& metadata);

  std::unique_ptr<resolve::Recording> recording_;
  UniqueFd file_;
  uint64_t file_size_ = 0;
  uint64_t pieces_end_ = 0;
  Kind kind_ = Kind::none;
  std::vector<uint64_t> settings_;
  TraceClock clock_;
  std::map<uint32_t, TraceQueue> queues_;
  std::map<uint32_t, std::map<uint64_t, TracedThread>> running_;  // By CPU, then by the time from which it ran.
  absl::flat_hash_map<int32_t, int32_t> pids_;                    // By thread.
  std::vector<TraceQueue::Stretch> stretches_;                    // Until they go to their queues.
  std::set<uint64_t> cuts_;                                       // The positions at which a buffer was full.
  std::map<uint32_t, uint64_t> hardware_ids_;
  uint64_t last_time_ = 0;
};

}  // namespace sonde::itrace
