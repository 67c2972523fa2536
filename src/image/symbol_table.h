// Symbols by address, one to an address.
#pragma once
#include <deque>

#include "image/image.h"
#include "image/range_map.h"

namespace sonde::image {

// Among symbols in order of address, the last to start by the address, if it reaches that far.
const Symbol* find_covering(std::span<const Symbol> sorted, LinkAddress address);

class SymbolTable {
 public:
  SymbolTable() = default;
  // `symbols` are in order of address. Their names may point into `names`.
  explicit SymbolTable(std::vector<Symbol> symbols, std::deque<std::string> names = {});
  // Names that lie in `file` stay there.
  static SymbolTable unpack(ByteSpan table, ByteSpan file);
  Bytes pack(ByteSpan file) const;  // Empty if the names are too long.

  // The innermost symbol that covers the address, or null.
  const Symbol* find(LinkAddress address) const;
  std::span<const Symbol> all() const { return symbols_; }

  AmbiguousLanguages languages;

 private:
  std::vector<Symbol> symbols_;
  RangeMap enclosing_;  // The few that reach past the start of the next.
  std::deque<std::string> names_;
};

}  // namespace sonde::image
