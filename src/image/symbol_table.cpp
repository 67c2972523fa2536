#include "image/symbol_table.h"

#include "image/index/packed_table.h"

namespace sonde::image {

const Symbol* find_covering(std::span<const Symbol> sorted, LinkAddress address) {
  const auto after = std::ranges::upper_bound(sorted, address, {}, &Symbol::start);
  return after != sorted.begin() && after[-1].covers(address) ? &after[-1] : nullptr;
}

SymbolTable::SymbolTable(std::vector<Symbol> symbols, std::deque<std::string> names)
    : symbols_(std::move(symbols)), names_(std::move(names)) {
  std::vector<NumberedRange> enclosing;
  for (uint32_t index = 0; index + 1 < symbols_.size(); ++index) {
    const Symbol& symbol = symbols_[index];
    const uint64_t size = std::min(symbol.size, UINT64_MAX - raw(symbol.start));
    if (symbol.covers(symbols_[index + 1].start)) enclosing.push_back({symbol.start, symbol.start + size, index});
  }
  enclosing_ = RangeMap(std::move(enclosing));
}

SymbolTable SymbolTable::unpack(ByteSpan table, ByteSpan file) {
  PackedTable packed(table, file);
  SymbolTable symbols(packed.take_symbols());
  if (const auto flags = packed.take_array<char>(); flags.size() == 2)
    symbols.languages = {flags[0] != 0, flags[1] != 0};
  return symbols;
}

Bytes SymbolTable::pack(ByteSpan file) const {
  TablePacker packer(file);
  packer.add_symbols(symbols_);
  packer.add_array(std::array{languages.ada, languages.haskell});
  return packer.is_whole() ? packer.finish() : Bytes();
}

const Symbol* SymbolTable::find(LinkAddress address) const {
  if (const Symbol* symbol = find_covering(symbols_, address)) return symbol;
  const auto outer = enclosing_.find(address);
  return outer ? &symbols_[*outer] : nullptr;
}

}  // namespace sonde::image
