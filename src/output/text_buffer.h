// Text that grows at its end, for the loops that run once a frame: no format string is parsed, and nothing is
// allocated once it has reached its size.
#pragma once
#include <charconv>
#include <memory>

#include "base/bytes.h"

namespace sonde::output {

constexpr size_t address_width = 16;

// As "%16lx", without a NUL.
inline void write_address(char* at, uint64_t address) {
  const auto eight_digits = [](uint64_t half) {
    half = (half | half << 16) & 0x0000ffff0000ffff;
    half = (half | half << 8) & 0x00ff00ff00ff00ff;
    half = (half | half << 4) & 0x0f0f0f0f0f0f0f0f;
    const uint64_t is_letter = (half + 0x0606060606060606) >> 4 & 0x0101010101010101;
    const uint64_t digits = half + 0x3030303030303030 + is_letter * ('a' - '0' - 10);
    return std::endian::native == std::endian::little ? __builtin_bswap64(digits) : digits;
  };
  const uint64_t digits[] = {eight_digits(address >> 32), eight_digits(address & 0xffffffff)};
  std::memcpy(at, digits, address_width);
  std::memset(at, ' ', std::countl_zero(address | 1) / 4);
}

class TextBuffer {
 public:
  size_t size() const { return size_; }
  std::string_view view() const { return {data_.get(), size_}; }
  void clear() { size_ = 0; }

  // The place for `count` more characters, valid until more are added.
  char* extend(size_t count) {
    if (capacity_ - size_ < count) [[unlikely]]
      grow(count);
    size_ += count;
    return data_.get() + size_ - count;
  }

  void add(char c) { *extend(1) = c; }
  void add(std::string_view text) { std::copy_n(text.data(), text.size(), extend(text.size())); }
  void add_filler(size_t used, size_t width, char fill = ' ') {
    if (used < width) std::memset(extend(width - used), fill, width - used);
  }
  void add_right(std::string_view text, size_t width, char fill = ' ') {
    add_filler(text.size(), width, fill);
    add(text);
  }
  void add_decimal(std::integral auto number, size_t width = 0, char fill = ' ') {
    char digits[24];
    add_right({digits, std::to_chars(digits, std::end(digits), number).ptr}, width, fill);
  }
  void add_hex(uint64_t number) {
    char digits[address_width];
    add("0x");
    add({digits, std::to_chars(digits, std::end(digits), number, 16).ptr});
  }
  void add_address(uint64_t address) { write_address(extend(address_width), address); }

 private:
  [[gnu::noinline]] void grow(size_t count) {
    capacity_ = std::max(2 * capacity_, size_ + count);
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
    std::copy_n(data_.get(), size_, larger.get());
    data_ = std::move(larger);
  }

  std::unique_ptr<char[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace sonde::output
