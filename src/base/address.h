// The three numbers that can name one instruction. In a simple binary they are often equal, so a mix-up would pass
// the tests; as distinct types it does not compile.
#pragma once
#include <concepts>
#include <cstdint>

namespace sonde {

enum class RuntimeAddress : uint64_t {};  // In a process; what a sample holds.
enum class FileOffset : uint64_t {};      // From the start of the file; what a uprobe takes.
enum class LinkAddress : uint64_t {};     // As linked; what symbols and DWARF use.

template <typename T>
concept Address = std::same_as<T, RuntimeAddress> || std::same_as<T, FileOffset> || std::same_as<T, LinkAddress>;

template <Address T>
constexpr uint64_t raw(T address) {
  return static_cast<uint64_t>(address);
}
template <Address T>
constexpr T operator+(T address, uint64_t distance) {
  return T{raw(address) + distance};
}
template <Address T>
constexpr T operator-(T address, uint64_t distance) {
  return T{raw(address) - distance};
}
template <Address T>
constexpr uint64_t operator-(T later, T earlier) {
  return raw(later) - raw(earlier);
}

}  // namespace sonde
