// Ways to read the JVM's memory with few system calls.
#pragma once
#include <ctime>

#include <absl/container/flat_hash_map.h>

#include "runtimes/process_memory.h"

namespace sonde::runtimes::hotspot {

// Code is flushed and classes are unloaded, and their memory is used again. Either takes the JVM a collection, so what
// was in use a moment ago is taken to be still there.
class Freshness {
 public:
  bool has_expired() const { return milliseconds_now() - checked_ > 200; }
  bool is_new() const { return milliseconds_now() - checked_ < 10; }  // More so than a sample is, as a rule.
  void renew() { checked_ = milliseconds_now(); }

 private:
  // It is asked for each frame, and the coarse clock is several times as quick.
  static int64_t milliseconds_now() {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  }

  int64_t checked_ = milliseconds_now();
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

// For many small reads that lie close together. It never reads anything twice, so it does not see changes.
class NearbyReader {
 public:
  static constexpr size_t reach = 128;

  explicit NearbyReader(const ProcessMemory& memory) : memory_(memory) {}
  NearbyReader(const NearbyReader&) = delete;
  NearbyReader& operator=(const NearbyReader&) = delete;

  // At least `reach` bytes, unless the mapping ends.
  ByteSpan from(uint64_t address) {
    if (std::exchange(last_number_, address / piece_size) != address / piece_size) last_ = piece(last_number_);
    return last_.subspan(std::min<size_t>(address % piece_size, last_.size()));
  }
  std::string_view text_at(uint64_t address) { return text_until_nul(from(address)); }

 private:
  static constexpr size_t piece_size = 1024;

  ByteSpan piece(uint64_t number) {
    const auto [place, is_new] = pieces_.try_emplace(number);
    Bytes& bytes = place->second;
    if (is_new) {
      bytes.resize(piece_size + reach);
      bytes.resize(memory_.read_some(number * piece_size, bytes));
    }
    return bytes;
  }

  const ProcessMemory& memory_;
  absl::flat_hash_map<uint64_t, Bytes> pieces_;
  uint64_t last_number_ = UINT64_MAX;
  ByteSpan last_;
};

}  // namespace sonde::runtimes::hotspot
