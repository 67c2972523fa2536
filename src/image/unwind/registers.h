// The registers that unwinding follows, by their DWARF numbers.
#pragma once
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sonde::image {

enum class UnwindCpu : uint8_t { x86_64, arm64, x86_32 };

#ifdef __aarch64__
constexpr UnwindCpu host_cpu = UnwindCpu::arm64;
#else
constexpr UnwindCpu host_cpu = UnwindCpu::x86_64;
#endif

// From what `uname -m` prints.
constexpr std::optional<UnwindCpu> unwind_cpu_named(std::string_view name) {
  if (name == "x86_64") return UnwindCpu::x86_64;
  if (name == "i386" || name == "i486" || name == "i586" || name == "i686") return UnwindCpu::x86_32;
  return name == "aarch64" || name == "arm64" ? std::optional(UnwindCpu::arm64) : std::nullopt;
}

struct RegisterRoles {
  uint8_t stack_pointer;
  uint8_t frame_pointer;
  uint8_t return_address;  // arm64's link register; on x86 a number that no register has.
  uint8_t program_counter;
  uint8_t word_size;
  uint64_t callee_saved;  // A bit for each.
};

constexpr RegisterRoles register_roles(UnwindCpu cpu) {
  if (cpu == UnwindCpu::x86_32) return {4, 5, 8, 8, 4, 0xe8};
  return cpu == UnwindCpu::x86_64 ? RegisterRoles{7, 6, 16, 16, 8, 0xf048}
                                  : RegisterRoles{31, 29, 30, 32, 8, 0x3ff80000};
}

// Higher numbers are vector and control registers, which no caller's frame is found through.
constexpr unsigned followed_registers = 33;

class RegisterFile {
 public:
  std::optional<uint64_t> get(uint64_t number) const {
    if (number >= followed_registers || !(known_ >> number & 1)) return std::nullopt;
    return values_[number];
  }
  void set(unsigned number, std::optional<uint64_t> value) {
    values_[number] = value.value_or(0);
    known_ = (known_ & ~(1ULL << number)) | uint64_t{value.has_value()} << number;
  }
  void forget_all() { known_ = 0; }

 private:
  std::array<uint64_t, followed_registers> values_{};
  uint64_t known_ = 0;
};

}  // namespace sonde::image
