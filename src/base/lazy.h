// A value that is made on first use, once, whichever thread asks.
#pragma once
#include <atomic>
#include <mutex>
#include <optional>

namespace sonde {

template <typename T>
class Lazy {
 public:
  template <typename Make>
  const T& get(const Make& make) const {
    if (!ready_.load(std::memory_order_acquire)) [[unlikely]] {
      const std::lock_guard lock(mutex_);
      if (!value_) value_.emplace(make());
      ready_.store(true, std::memory_order_release);
    }
    return *value_;
  }

  // Null until something has asked for the value.
  const T* if_made() const { return ready_.load(std::memory_order_acquire) ? &*value_ : nullptr; }

 private:
  mutable std::atomic<bool> ready_ = false;
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
};

}  // namespace sonde
