// One value of a sort key, or one line of a call graph. Rows with equal cells are one row.
#pragma once
#include <compare>
#include <cstdint>
#include <string>

#include "base/address.h"

namespace sonde::resolve {
class Dso;
}

namespace sonde::profile {

// A function by its first byte, or a lone address that no function covers.
struct CodeStart {
  const resolve::Dso* dso = nullptr;
  FileOffset offset{};

  bool operator==(const CodeStart&) const = default;
};

struct Cell {
  int64_t rank = 0;  // Cells sort by this first, and then by their text or address.
  std::string text;
  const std::string* owner = nullptr;  // With `address`, tells apart things of the same name.
  uint64_t address = 0;
  char mode = 0;  // Shown as "[k] ".
  bool is_inlined = false;
  bool is_unnamed = false;  // The address is shown in place of text. Stray frame pointers make very many of these.
  CodeStart code;           // If it is about code: one function that it stands for. It is not compared.

  void append_to(std::string& out) const;
  size_t width() const;  // What a column needs for it. The mark of an inlined function may stick out.

  // A number that sorts as the text or address does, as far as it goes.
  uint64_t lead() const;
  std::strong_ordering operator<=>(const Cell& other) const;
  bool operator==(const Cell& other) const { return (*this <=> other) == 0; }
};

}  // namespace sonde::profile
