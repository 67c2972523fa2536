// A BPF ring buffer, for one reader at a time. libbpf's reader maps a ring twice over, which doubles what it adds to
// our resident size. Here only the first record's worth is mapped again.
#pragma once
#include <functional>
#include <memory>

#include "base/file.h"
#include "base/result.h"

namespace sonde::kernel {

class BpfRing {
 public:
  // `size` is a power of two.
  static Result<std::unique_ptr<BpfRing>> create(size_t size, size_t largest_record);
  BpfRing(const BpfRing&) = delete;
  BpfRing& operator=(const BpfRing&) = delete;
  ~BpfRing();

  int fd() const { return fd_.get(); }  // Readable when a program asks for that, or there are records.
  void drain(const std::function<void(ByteSpan)>& take);

 private:
  BpfRing() = default;

  UniqueFd fd_;
  size_t size_ = 0;
  std::span<std::byte> ours_;     // The page with the position up to which we have read.
  std::span<std::byte> kernels_;  // That with the position up to which it has written, and then the records.
};

}  // namespace sonde::kernel
