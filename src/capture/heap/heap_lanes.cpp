#include "capture/heap/heap_lanes.h"

#include <sys/shm.h>

#include <atomic>
#include <csignal>

namespace sonde::capture {

void HeapLanes::read(const Take& take) {
  for (size_t index = 0; index < heap_lane_count; ++index) read_lane(index, take);
}

void HeapLanes::read_lane(size_t index, const Take& take) {
  HeapLane& lane = channel_.lanes[index];
  const ByteSpan bytes = std::as_bytes(std::span(channel_.bytes[index]));
  const uint64_t written = std::atomic_ref(lane.written).load(std::memory_order_acquire);
  for (uint64_t& at = read_.at(index); at != written;) {
    const ByteSpan rest = bytes.subspan(at % heap_lane_size);
    HeapAllocation record{};
    std::memcpy(&record, rest.data(), std::min({rest.size(), written - at, sizeof record}));
    const uint32_t kind = record.header.kind;
    const size_t size = record.header.record_size;
    const size_t least = kind == heap_record_skip         ? sizeof(uint64_t)
                         : kind == heap_record_allocation ? sizeof record
                                                          : sizeof record.header;
    if (written - at > heap_lane_size || kind > heap_record_allocation || size < least ||
        size % sizeof(uint64_t) != 0 || size > std::min(rest.size(), written - at)) {
      ++damaged_;
      at = written;
      return;
    }
    if (kind != heap_record_skip && !take(record, rest.subspan(least, size - least), lane)) return;
    at += size;
  }
}

void HeapLanes::give_back_room() {
  for (size_t index = 0; index < heap_lane_count; ++index)
    std::atomic_ref(channel_.lanes[index].freed).store(read_.at(index), std::memory_order_release);
}

void HeapLanes::free_abandoned_lanes() {
  for (HeapLane& lane : channel_.lanes) {
    const std::atomic_ref owner(lane.owner);
    uint32_t tid = owner.load();
    if (static_cast<pid_t>(tid) > 0 && ::kill(static_cast<pid_t>(tid), 0) != 0 && errno == ESRCH)
      owner.compare_exchange_strong(tid, 0);
  }
}

Result<std::unique_ptr<SharedHeapChannel>> SharedHeapChannel::create() {
  const int id = ::shmget(IPC_PRIVATE, sizeof(HeapChannel), IPC_CREAT | SHM_NORESERVE | 0600);
  void* const address = id < 0 ? nullptr : ::shmat(id, nullptr, 0);
  const int error = errno;
  if (id >= 0) ::shmctl(id, IPC_RMID, nullptr);  // Linux still lets others attach it.
  if (!address || reinterpret_cast<intptr_t>(address) == -1)
    return fail_errno("cannot share memory with the command", error,
                      "--heap needs 17 MB of System V shared memory; see 'ipcs -l'");
  return std::make_unique<SharedHeapChannel>(id, static_cast<HeapChannel*>(address));
}

SharedHeapChannel::~SharedHeapChannel() {
  std::atomic_ref(channel_->state).store(heap_closed);
  ::shmdt(channel_);
}

}  // namespace sonde::capture
