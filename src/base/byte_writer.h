// Appends binary fields, in this machine's byte order.
#pragma once
#include <type_traits>

#include "base/bytes.h"

namespace sonde {

class ByteWriter {
 public:
  explicit ByteWriter(Bytes& out) : out_(out) {}

  size_t size() const { return out_.size(); }

  void append(ByteSpan bytes) {
    if (!bytes.empty()) std::memcpy(grow(bytes.size()), bytes.data(), bytes.size());
  }
  void append_zeros(size_t count) { grow(count); }

  // The type is always spelled out, so that a field's width never follows from an argument's.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void write(const std::type_identity_t<T>& value) {
    store_at(grow(sizeof value), value);
  }

  // The text, then at least one NUL, up to a multiple of `alignment`.
  void write_padded_string(std::string_view text, size_t alignment) {
    append(as_bytes(text));
    append_zeros(align_up(text.size() + 1, alignment) - text.size());
  }

  template <typename T>
  void patch(size_t offset, const std::type_identity_t<T>& value) {
    store_at(out_.data() + offset, value);
  }

 private:
  std::byte* grow(size_t count) {
    out_.resize(out_.size() + count);
    return out_.data() + out_.size() - count;
  }

  Bytes& out_;
};

}  // namespace sonde
