// Whole numbers for the page: seven bits to a byte, in base 64. model/packed.js reads them.
#pragma once
#include <cstdint>
#include <string>

#include <absl/strings/escaping.h>

namespace sonde::web {

class PackedNumbers {
 public:
  void add(uint64_t number) {
    for (; number >= 0x80; number >>= 7) bytes_ += static_cast<char>(number | 0x80);
    bytes_ += static_cast<char>(number);
  }
  std::string text() const { return absl::Base64Escape(bytes_); }

 private:
  std::string bytes_;
};

}  // namespace sonde::web
