// Arrays and texts in one run of bytes without pointers, which is used where it lies: in memory, or mapped from an
// index.
#pragma once
#include "base/byte_reader.h"
#include "image/image.h"

namespace sonde::image {

struct PackedText {
  uint64_t offset : 39 = 0;
  uint64_t is_in_file : 1 = 0;
  uint64_t size : 24 = 0;
};

class TablePacker {
 public:
  // Texts that lie in `file` are not copied, so the table can only be read beside the same bytes.
  explicit TablePacker(ByteSpan file = {}) : file_(file) {}

  // Many names can share one long text of a file. Past a limit they come out empty, and the table is not whole.
  PackedText add_text(std::string_view text);
  bool is_whole() const { return is_whole_; }
  template <std::ranges::contiguous_range Items>
  void add_array(const Items& items) {
    add_bytes(std::as_bytes(std::span(items)));
  }
  void add_symbols(std::span<const Symbol> symbols);
  Bytes finish();

 private:
  void add_bytes(ByteSpan bytes);

  ByteSpan file_;
  Bytes arrays_;
  std::string texts_;
  bool is_whole_ = true;
};

// Gives the arrays in the order in which they were added. What lies outside the table is empty.
class PackedTable {
 public:
  PackedTable() = default;
  PackedTable(ByteSpan table, ByteSpan file);

  std::string_view text(PackedText packed) const {
    const std::string_view all = as_text(packed.is_in_file ? file_ : texts_);
    return all.substr(std::min<size_t>(packed.offset, all.size()), packed.size);
  }
  template <typename Item>
  std::span<const Item> take_array() {
    const ByteSpan bytes = take_bytes();
    return {reinterpret_cast<const Item*>(bytes.data()), bytes.size() / sizeof(Item)};
  }
  std::vector<Symbol> take_symbols();

 private:
  ByteSpan take_bytes();

  ByteReader arrays_{{}};
  ByteSpan texts_;
  ByteSpan file_;
};

}  // namespace sonde::image
