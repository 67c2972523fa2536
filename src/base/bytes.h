// Runs of bytes, and unaligned loads and stores.
#pragma once
#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace sonde {

using Bytes = std::vector<std::byte>;
using ByteSpan = std::span<const std::byte>;

enum class ByteOrder : bool { native, swapped };

template <typename T>
T load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <typename T>
void store_at(std::byte* at, const T& value) {
  std::memcpy(at, &value, sizeof value);
}

template <std::integral T>
constexpr T swap_bytes(T value) {
  auto bytes = std::bit_cast<std::array<std::byte, sizeof value>>(value);
  std::reverse(bytes.begin(), bytes.end());
  return std::bit_cast<T>(bytes);
}

inline std::string_view as_text(ByteSpan bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
inline ByteSpan as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

// The text before the first NUL, or all of it.
inline std::string_view text_until_nul(ByteSpan bytes) {
  const std::string_view text = as_text(bytes);
  return text.substr(0, text.find('\0'));
}

constexpr uint64_t align_up(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

}  // namespace sonde
