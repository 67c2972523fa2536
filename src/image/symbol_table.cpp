#include "image/symbol_table.h"

namespace sonde::image {

const Symbol* find_covering(std::span<const Symbol> sorted, LinkAddress address) {
  const auto after = std::ranges::upper_bound(sorted, address, {}, &Symbol::start);
  return after != sorted.begin() && after[-1].covers(address) ? &after[-1] : nullptr;
}

SymbolTable::SymbolTable(std::vector<Symbol> symbols, std::deque<std::string> names)
    : symbols_(std::move(symbols)), names_(std::move(names)) {
  for (uint32_t index = 0; index + 1 < symbols_.size(); ++index) {
    if (symbols_[index].covers(symbols_[index + 1].start)) enclosing_.push_back(index);
  }
}

const Symbol* SymbolTable::find(LinkAddress address) const {
  if (const Symbol* symbol = find_covering(symbols_, address)) return symbol;
  const auto start_of = [this](uint32_t index) { return symbols_[index].start; };
  for (auto outer = std::ranges::upper_bound(enclosing_, address, {}, start_of); outer != enclosing_.begin();) {
    if (const Symbol& symbol = symbols_[*--outer]; symbol.covers(address)) return &symbol;
  }
  return nullptr;
}

}  // namespace sonde::image
