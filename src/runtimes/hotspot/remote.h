// Ways to read the JVM's memory with few system calls.
#pragma once
#include <chrono>

#include <absl/container/flat_hash_map.h>

#include "runtimes/process_memory.h"

namespace sonde::runtimes::hotspot {

// Code is flushed and classes are unloaded, and their memory is used again. Either takes the JVM a collection, so what
// was in use a moment ago is taken to be still there.
class Freshness {
 public:
  bool has_expired() const { return Clock::now() - checked_ > std::chrono::milliseconds(200); }
  void renew() { checked_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point checked_ = Clock::now();
};

struct Field {
  uint32_t offset = 0;
  uint8_t size = 0;  // 0 if this version lacks it.

  explicit operator bool() const { return size != 0; }
};

// The start of one of the JVM's objects, read at once.
class Object {
 public:
  static constexpr size_t max_size = 512;

  Object(const ProcessMemory& memory, uint64_t address, size_t size)
      : is_read_(size <= max_size && memory.read_some(address, std::span(bytes_).first(size)) == size) {}

  explicit operator bool() const { return is_read_; }
  // Without a sign.
  uint64_t operator[](Field field) const {
    uint64_t value = 0;
    if (field.offset + field.size <= max_size) std::memcpy(&value, bytes_.data() + field.offset, field.size);
    return value;
  }

 private:
  std::array<std::byte, max_size> bytes_{};
  bool is_read_;
};

// 0 if it cannot be read.
inline uint64_t read_field(const ProcessMemory& memory, uint64_t object, Field field) {
  uint64_t value = 0;
  const auto into = std::as_writable_bytes(std::span(&value, 1)).first(field.size);
  return object != 0 && memory.read_some(object + field.offset, into) == field.size ? value : 0;
}

// For many small reads that lie close together. It never reads anything twice, so it must not live long.
class NearbyReader {
 public:
  static constexpr size_t reach = 128;

  explicit NearbyReader(const ProcessMemory& memory) : memory_(memory) {}

  // At least `reach` bytes, unless the mapping ends.
  ByteSpan from(uint64_t address) {
    const auto [place, is_new] = pieces_.try_emplace(address / piece_size);
    Bytes& piece = place->second;
    if (is_new) {
      piece.resize(piece_size + reach);
      piece.resize(memory_.read_some(address - address % piece_size, piece));
    }
    return ByteSpan(piece).subspan(std::min<size_t>(address % piece_size, piece.size()));
  }
  std::string_view text_at(uint64_t address) { return text_until_nul(from(address)); }

 private:
  static constexpr size_t piece_size = 1024;

  const ProcessMemory& memory_;
  absl::flat_hash_map<uint64_t, Bytes> pieces_;
};

}  // namespace sonde::runtimes::hotspot
