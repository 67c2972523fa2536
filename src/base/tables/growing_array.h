// A vector for large tables of plain items. It grows by realloc, which moves pages where a vector would copy their
// bytes into fresh ones.
#pragma once
#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <utility>

namespace sonde {

template <typename T>
class GrowingArray {
  static_assert(std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T>);

 public:
  GrowingArray() = default;
  GrowingArray(const GrowingArray& other) { append(other); }
  GrowingArray(GrowingArray&& other) noexcept { swap(other); }
  GrowingArray& operator=(GrowingArray other) noexcept {
    swap(other);
    return *this;
  }
  ~GrowingArray() { std::free(begin_); }

  size_t size() const { return size_; }
  T* begin() { return begin_; }
  T* end() { return begin_ + size_; }
  const T* begin() const { return begin_; }
  const T* end() const { return begin_ + size_; }
  T& operator[](size_t index) { return begin_[index]; }
  const T& operator[](size_t index) const { return begin_[index]; }

  // What is added must not lie in this array.
  void push_back(const T& item) { std::construct_at(extend(1), item); }
  void append(std::span<const T> items) { std::uninitialized_copy(items.begin(), items.end(), extend(items.size())); }
  void truncate(size_t size) { size_ = size; }

  void reserve(size_t capacity) {
    if (capacity > capacity_) set_capacity(capacity);
  }

  // Visits the items, the last first, and gives their memory back as it goes.
  template <typename Visit>
  void drain(Visit visit) {
    constexpr size_t between_shrinks = (1 << 20) / sizeof(T);
    for (; size_ > 0; --size_) {
      if (size_ % between_shrinks == 0) set_capacity(size_);
      visit(begin_[size_ - 1]);
    }
  }

 private:
  [[gnu::noinline]] void set_capacity(size_t capacity) {
    void* moved = std::realloc(static_cast<void*>(begin_), capacity * sizeof(T));
    if (!moved) {
      if (const std::new_handler handler = std::get_new_handler()) handler();
      throw std::bad_alloc();
    }
    begin_ = static_cast<T*>(moved);
    capacity_ = capacity;
  }
  T* extend(size_t count) {
    if (capacity_ - size_ < count) [[unlikely]]
      reserve(std::max<size_t>(2 * (size() + count), 8));
    return begin_ + std::exchange(size_, size_ + count);
  }
  void swap(GrowingArray& other) noexcept {
    std::swap(begin_, other.begin_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  T* begin_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace sonde
