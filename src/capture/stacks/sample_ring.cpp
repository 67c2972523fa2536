#include "capture/stacks/sample_ring.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "capture/rings/drain.h"

namespace sonde::capture {

Result<std::unique_ptr<SampleRing>> SampleRing::add_to(kernel::BpfObject& object, const std::string& map,
                                                       size_t largest_stack, std::function<void()> hurry) {
  constexpr size_t ring_bytes = 16 << 20;
  auto self = std::make_unique<SampleRing>();
  self->ring_ = SONDE_TRY(object.add_ring(map, 0, ring_bytes, sizeof(StackSample) + largest_stack));
  self->stop_ = SONDE_TRY(make_event_fd());
  // By edge, as the ring is readable whenever it has a record, and another thread empties it.
  UniqueFd watch(::epoll_create1(EPOLL_CLOEXEC));
  for (const int fd : {self->ring_->fd(), self->stop_.get()}) {
    epoll_event wanted{.events = EPOLLIN | EPOLLET, .data = {.fd = fd}};
    if (::epoll_ctl(watch.get(), EPOLL_CTL_ADD, fd, &wanted) != 0) return fail_errno("cannot start recording", errno);
  }
  self->watcher_ = std::jthread([watch = std::move(watch), stop = self->stop_.get(), hurry = std::move(hurry)] {
    ask_to_run_promptly();
    for (epoll_event woken{}; ::epoll_wait(watch.get(), &woken, 1, -1) < 0 || woken.data.fd != stop;) hurry();
  });
  return self;
}

SampleRing::~SampleRing() {
  if (stop_) ::eventfd_write(stop_.get(), 1);
}

void SampleRing::drain(const Take& take) {
  ring_->drain([&](ByteSpan record) {
    StackSample taken{};
    std::memcpy(&taken, record.data(), std::min(record.size(), sizeof taken));
    const ByteSpan rest = record.subspan(std::min(record.size(), sizeof taken));
    take(taken, rest.first(std::min<size_t>(rest.size(), taken.stack_size) / sizeof(uint64_t) * sizeof(uint64_t)));
  });
}

perfdata::Registers pick_registers(std::span<const __u64> by_number, uint64_t mask, bool is_32_bit,
                                   std::vector<uint64_t>& values) {
  values.clear();
  for (uint64_t left = mask; left != 0; left &= left - 1) {
    const size_t number = std::countr_zero(left);
    values.push_back(number < by_number.size() ? by_number[number] : 0);
  }
  return {is_32_bit ? perfdata::Registers::bits32 : perfdata::Registers::bits64, mask, perfdata::Packed(values)};
}

}  // namespace sonde::capture
