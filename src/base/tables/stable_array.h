// An array that any thread may add to, and whose items never move, so that reading takes no lock.
#pragma once
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <mutex>

namespace sonde {

template <typename T>
class StableArray {
 public:
  StableArray() = default;
  ~StableArray() {
    for (uint32_t index = 0; index < size_; ++index) std::destroy_at(&(*this)[index]);
    for (auto& chunk : chunks_) ::operator delete(chunk.load());
  }

  // Returns its index. Other threads may read the item once they have that from this one.
  template <typename... Arguments>
  uint32_t add(Arguments&&... arguments) {
    const uint32_t index = size_++;
    const auto [chunk, place] = place_of(index);
    if (!chunks_[chunk]) {
      const std::lock_guard lock(mutex_);
      if (!chunks_[chunk]) chunks_[chunk] = static_cast<T*>(::operator new(sizeof(T) << (first_chunk_bits + chunk)));
    }
    new (chunks_[chunk] + place) T{std::forward<Arguments>(arguments)...};
    return index;
  }

  uint32_t size() const { return size_; }
  const T& operator[](uint32_t index) const {
    const auto [chunk, place] = place_of(index);
    return chunks_[chunk].load(std::memory_order_acquire)[place];
  }

 private:
  static constexpr uint32_t first_chunk_bits = 10;  // Each chunk is twice the size of the one before.

  static std::pair<size_t, size_t> place_of(uint32_t index) {
    const uint64_t shifted = uint64_t{index} + (1 << first_chunk_bits);
    return {std::bit_width(shifted) - 1 - first_chunk_bits, shifted - std::bit_floor(shifted)};
  }

  std::mutex mutex_;
  std::array<std::atomic<T*>, 33 - first_chunk_bits> chunks_{};
  alignas(64) std::atomic<uint32_t> size_ = 0;  // Apart from what every thread keeps reading.
};

}  // namespace sonde
