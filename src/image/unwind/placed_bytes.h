// Bytes that belong at a known address, as a section of a file does.
#pragma once
#include <optional>

#include "base/address.h"
#include "base/bytes.h"

namespace sonde::image {

struct LinkedBytes {
  LinkAddress start{};
  ByteSpan bytes;

  bool contains(LinkAddress address) const { return address - start < bytes.size(); }
  // Both are empty if the address lies outside.
  ByteSpan from(LinkAddress address) const { return contains(address) ? bytes.subspan(address - start) : ByteSpan(); }
  ByteSpan before(LinkAddress address) const {
    return address - start <= bytes.size() ? bytes.first(address - start) : ByteSpan();
  }

  std::optional<uint64_t> word_at(LinkAddress address) const {
    const uint64_t offset = address - start;
    if (offset >= bytes.size() || bytes.size() - offset < sizeof(uint64_t)) return std::nullopt;
    return load<uint64_t>(bytes.data() + offset);
  }
};

}  // namespace sonde::image
