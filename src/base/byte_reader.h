// The one reader for bytes from outside. A short read sticks, so a parser reads its fields in a row and checks ok()
// once, before it uses them. Check a count from the file against remaining() before looping or allocating.
#pragma once
#include "base/bytes.h"

namespace sonde {

class ByteReader {
 public:
  explicit ByteReader(ByteSpan bytes, ByteOrder order = ByteOrder::native) : rest_(bytes), order_(order) {}

  bool ok() const { return ok_; }
  size_t remaining() const { return rest_.size(); }
  ByteSpan rest() const { return rest_; }
  void fail() {
    ok_ = false;
    rest_ = {};
  }

  // Empty, now and from then on, if fewer than `size` bytes remain.
  [[gnu::always_inline]] ByteSpan take(uint64_t size) {
    if (size > rest_.size()) [[unlikely]] {
      fail();
      return {};
    }
    const ByteSpan taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  // As take(count * item_size), safe against overflow.
  ByteSpan take_array(uint64_t count, size_t item_size) {
    uint64_t size = 0;
    return take(__builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
  }

  template <std::integral T>
  [[gnu::always_inline]] T read() {
    if (sizeof(T) > rest_.size()) [[unlikely]] {
      fail();
      return 0;
    }
    const T value = load<T>(take(sizeof(T)).data());
    return order_ == ByteOrder::native ? value : swap_bytes(value);
  }

  // Text up to a NUL, which is consumed.
  std::string_view read_c_string() {
    const std::string_view text = text_until_nul(rest_);
    take(text.size() + 1);
    return ok_ ? text : std::string_view();
  }

 private:
  ByteSpan rest_;
  ByteOrder order_;
  bool ok_ = true;
};

}  // namespace sonde
