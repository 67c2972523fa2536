// Text that grows at its end, for the loops that run once a frame: no format string is parsed.
#pragma once
#include <charconv>
#include <utility>

#include "base/bytes.h"

namespace sonde {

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
  TextBuffer() = default;
  TextBuffer(const TextBuffer&) = delete;
  TextBuffer& operator=(const TextBuffer&) = delete;
  ~TextBuffer();

  size_t size() const { return end_ - begin_; }
  std::string_view view() const { return {begin_, size()}; }
  void clear() { end_ = begin_; }
  // As clear, but the bytes are never written again, since Output::lend has given their pages to a pipe.
  void leave_behind();

  // The place for `count` more characters, valid until more are added.
  char* extend(size_t count) {
    if (static_cast<size_t>(limit_ - end_) < count) [[unlikely]]
      grow(count);
    return std::exchange(end_, end_ + count);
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
  void grow(size_t count);

  char* mapped_ = nullptr;  // The memory is mapped by itself, so that malloc never hands out pages that were lent.
  char* begin_ = nullptr;
  char* end_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace sonde
