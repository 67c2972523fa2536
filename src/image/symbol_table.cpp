#include "image/symbol_table.h"

namespace sonde::image {

SymbolTable::SymbolTable(std::vector<Symbol> symbols, std::deque<std::string> names)
    : symbols_(std::move(symbols)), names_(std::move(names)) {
  for (uint32_t index = 0; index + 1 < symbols_.size(); ++index) {
    if (symbols_[index].covers(symbols_[index + 1].start)) enclosing_.push_back(index);
  }
}

const Symbol* SymbolTable::find(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(symbols_, address, {}, &Symbol::start);
  if (after == symbols_.begin()) return nullptr;
  if (after[-1].covers(address)) return &after[-1];
  for (auto outer = std::ranges::lower_bound(enclosing_, after - symbols_.begin()); outer != enclosing_.begin();) {
    if (const Symbol& symbol = symbols_[*--outer]; symbol.covers(address)) return &symbol;
  }
  return nullptr;
}

}  // namespace sonde::image
