#include "profile/keys/cell.h"

#include <charconv>
#include <string_view>
#include <tuple>

namespace sonde::profile {

constexpr size_t mode_width = 4;
constexpr size_t address_digits = 16;

void Cell::append_to(std::string& out) const {
  if (mode) out.append({'[', mode, ']', ' '});
  if (is_unnamed) {
    char digits[address_digits];
    const size_t count = std::to_chars(digits, std::end(digits), address, 16).ptr - digits;
    out.append(address ? "0x" : "").append(mode ? address_digits - count : 0, '0').append(digits, count);
  }
  out += text;
  if (is_inlined) out += " (inlined)";
}

size_t Cell::width() const { return (mode ? mode_width : 0) + (is_unnamed ? 2 + address_digits : text.size()); }

uint64_t Cell::lead() const {
  if (is_unnamed) return address;
  uint64_t start = 0;
  for (size_t i = 0; i < sizeof start; ++i) start = start << 8 | (i < text.size() ? static_cast<uint8_t>(text[i]) : 0);
  return start;
}

std::strong_ordering Cell::operator<=>(const Cell& other) const {
  const auto parts = [](const Cell& cell) {
    return std::tuple(cell.rank, cell.lead(), std::string_view(cell.text),
                      cell.owner ? *cell.owner : std::string_view(), cell.address, cell.mode, cell.is_inlined,
                      cell.is_unnamed);
  };
  return parts(*this) <=> parts(other);
}

}  // namespace sonde::profile
