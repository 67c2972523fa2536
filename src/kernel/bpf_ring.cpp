#include "kernel/bpf_ring.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include <bpf/bpf.h>

namespace sonde::kernel {

Result<std::unique_ptr<BpfRing>> BpfRing::create(size_t size, size_t largest_record) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  std::unique_ptr<BpfRing> ring(new BpfRing);
  ring->size_ = size;
  const int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "sonde_ring", 0, 0, size, nullptr);
  if (fd < 0) return fail_errno("cannot make a BPF ring buffer", -fd);
  ring->fd_ = UniqueFd(fd);
  const auto map = [&](std::span<std::byte>& memory, size_t length, int protection, size_t offset) {
    void* start = ::mmap(nullptr, length, protection, MAP_SHARED, fd, static_cast<off_t>(offset));
    if (start != MAP_FAILED) memory = {static_cast<std::byte*>(start), length};
    return start != MAP_FAILED;
  };
  if (!map(ring->ours_, page, PROT_READ | PROT_WRITE, 0) ||
      !map(ring->kernels_, page + size + align_up(largest_record + BPF_RINGBUF_HDR_SZ, page), PROT_READ, page)) {
    return fail_errno("cannot map a BPF ring buffer", errno);
  }
  return ring;
}

BpfRing::~BpfRing() {
  for (const std::span<std::byte> memory : {ours_, kernels_}) {
    if (!memory.empty()) ::munmap(memory.data(), memory.size());
  }
}

void BpfRing::drain(const std::function<void(ByteSpan)>& take) {
  const std::atomic_ref read(*reinterpret_cast<uint64_t*>(ours_.data()));
  const uint64_t written =
      std::atomic_ref(*reinterpret_cast<uint64_t*>(kernels_.data())).load(std::memory_order_acquire);
  for (uint64_t position = read.load(std::memory_order_relaxed); position < written;) {
    std::byte* header = kernels_.data() + ours_.size() + (position & (size_ - 1));
    const uint32_t bits = std::atomic_ref(*reinterpret_cast<uint32_t*>(header)).load(std::memory_order_acquire);
    if (bits & BPF_RINGBUF_BUSY_BIT) return;
    const uint32_t length = bits & ~uint32_t{BPF_RINGBUF_DISCARD_BIT};
    if (length == bits) take({header + BPF_RINGBUF_HDR_SZ, length});
    position += BPF_RINGBUF_HDR_SZ + align_up(length, 8);
    read.store(position, std::memory_order_release);
  }
}

}  // namespace sonde::kernel
