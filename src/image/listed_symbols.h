// What kallsyms lists for the kernel proper, or for one module. A recording meets few of these hundred thousand
// symbols, so they stay in a small form that can be mapped from an index, until they are asked for.
#pragma once
#include "base/lazy.h"
#include "image/image.h"

namespace sonde::image {

class ListedSymbols {
 public:
  struct Entry {
    LinkAddress start;
    uint32_t name_offset;
    uint32_t name_size : 24;
    uint32_t binding : 8;
  };

  // The entries are in order of address, with every alias, and their names are in `text`. Both must outlast this.
  ListedSymbols(std::span<const Entry> entries, std::string_view text);

  std::span<const Entry> entries() const { return entries_; }
  std::optional<LinkAddress> address_of(std::string_view name) const;
  const Symbol* find(LinkAddress address) const;
  std::span<const Symbol> all() const;

 private:
  static constexpr size_t stretch_size = 64;

  std::string_view name_of(const Entry& entry) const;
  std::vector<Symbol> expand(size_t first, size_t most) const;

  std::span<const Entry> entries_;
  std::string_view text_;
  std::vector<Lazy<std::vector<Symbol>>> stretches_;
  Lazy<std::vector<Symbol>> all_;
};

}  // namespace sonde::image
