#include "image/listed_symbols.h"

#include <algorithm>

namespace sonde::image {

ListedSymbols::ListedSymbols(std::span<const Entry> entries, std::string_view text)
    : entries_(entries), text_(text), stretches_(entries.size() / stretch_size + 1) {}

std::string_view ListedSymbols::name_of(const Entry& entry) const {
  return text_.substr(std::min<size_t>(entry.name_offset, text_.size()), entry.name_size);
}

// Each symbol reaches to the next, so of several at one address only the last has a size, and that one is shown.
// The last of all gets the rest of its page and one more.
std::vector<Symbol> ListedSymbols::expand(size_t first, size_t most) const {
  constexpr uint64_t page = 4096;
  std::vector<Symbol> symbols(std::min(most, entries_.size() - first));
  for (size_t index = first; Symbol & symbol : symbols) {
    const Entry& entry = entries_[index++];
    const uint64_t end = index < entries_.size() ? raw(entries_[index].start) : align_up(raw(entry.start), page) + page;
    symbol = {entry.start, end - raw(entry.start), name_of(entry), static_cast<char>(entry.binding)};
  }
  return symbols;
}

std::optional<LinkAddress> ListedSymbols::address_of(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, [this](const Entry& entry) { return name_of(entry); });
  return found == entries_.end() ? std::nullopt : std::optional(found->start);
}

const Symbol* ListedSymbols::find(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(entries_, address, {}, &Entry::start);
  if (after == entries_.begin()) return nullptr;
  const size_t index = after - entries_.begin() - 1, within = index % stretch_size;
  const Symbol& symbol =
      stretches_[index / stretch_size].get([&] { return expand(index - within, stretch_size); })[within];
  return symbol.covers(address) ? &symbol : nullptr;
}

std::span<const Symbol> ListedSymbols::all() const {
  return all_.get([this] { return expand(0, entries_.size()); });
}

}  // namespace sonde::image
