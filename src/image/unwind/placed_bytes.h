// Bytes that belong at a known address: a section of a file, or the copy of a stack.
#pragma once
#include <optional>

#include "base/address.h"
#include "base/bytes.h"

namespace sonde::image {

template <Address At>
struct PlacedBytes {
  At start{};
  ByteSpan bytes;

  bool contains(At address) const { return address - start < bytes.size(); }
  // Both are empty if the address lies outside.
  ByteSpan from(At address) const { return contains(address) ? bytes.subspan(address - start) : ByteSpan(); }
  ByteSpan before(At address) const {
    return address - start <= bytes.size() ? bytes.first(address - start) : ByteSpan();
  }

  std::optional<uint64_t> word_at(At address) const {
    const uint64_t offset = address - start;
    if (offset >= bytes.size() || bytes.size() - offset < sizeof(uint64_t)) return std::nullopt;
    return load<uint64_t>(bytes.data() + offset);
  }
};

using LinkedBytes = PlacedBytes<LinkAddress>;
using StackCopy = PlacedBytes<RuntimeAddress>;

}  // namespace sonde::image
