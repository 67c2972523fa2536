// The AUX area of a ring: the buffer into which a CPU writes its trace.
#pragma once
#include "kernel/kernel.h"
#include "perfdata/writing/writer.h"

namespace sonde::capture {

class TraceArea {
 public:
  // `ring` is the mapping that the event `fd` writes its records to. It must outlast the area.
  static kernel::SysResult<std::unique_ptr<TraceArea>> map(kernel::Kernel& kernel, std::span<std::byte> ring, int fd,
                                                           size_t bytes, perfdata::TracePiece place,
                                                           bool is_overwritten);
  TraceArea(const TraceArea&) = delete;
  TraceArea& operator=(const TraceArea&) = delete;
  ~TraceArea() { kernel_.unmap_ring(area_); }

  int fd() const { return fd_; }
  bool is_overwritten() const { return is_overwritten_; }  // The CPU then keeps only its latest trace.
  Bytes clock_record() const;                              // TIME_CONV, which ties the trace's time to that of records.
  // Moves what is new to the file. False if there was nothing.
  Result<bool> move_to(perfdata::Writer& writer);

 private:
  TraceArea(kernel::Kernel& kernel, std::span<std::byte> ring, std::span<std::byte> area, int fd,
            perfdata::TracePiece place, bool is_overwritten)
      : kernel_(kernel), ring_(ring), area_(area), fd_(fd), place_(place), is_overwritten_(is_overwritten) {}
  Result<bool> copy_snapshot(perfdata::Writer& writer, uint64_t head);

  kernel::Kernel& kernel_;
  std::span<std::byte> ring_, area_;
  int fd_;
  perfdata::TracePiece place_;
  bool is_overwritten_;
  std::optional<uint64_t> last_head_;  // Of a snapshot.
};

}  // namespace sonde::capture
