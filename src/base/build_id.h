// The identity of one build of a binary, cut to the 20 bytes that perf.data can hold.
#pragma once
#include <compare>
#include <optional>
#include <string>

#include "base/bytes.h"

namespace sonde {

class BuildId {
 public:
  static constexpr size_t max_size = 20;

  BuildId() = default;
  explicit BuildId(ByteSpan bytes);
  static std::optional<BuildId> from_hex(std::string_view hex);
  static BuildId random();  // For a file that we make.

  bool empty() const { return size_ == 0; }
  ByteSpan bytes() const { return {bytes_.data(), size_}; }
  std::string hex() const;

  // Older recordings pad a short id with zeros and do not store its size, so the size takes no part in comparisons.
  bool operator==(const BuildId& other) const { return bytes_ == other.bytes_; }
  std::strong_ordering operator<=>(const BuildId& other) const { return bytes_ <=> other.bytes_; }
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const BuildId& id) {
    return Hash::combine(std::move(hash), as_text(id.bytes_));
  }

 private:
  std::array<std::byte, max_size> bytes_{};
  uint8_t size_ = 0;
};

}  // namespace sonde
