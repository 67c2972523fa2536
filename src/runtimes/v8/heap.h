// Objects in V8's heap. They are known by tagged pointers: the address plus one. The collector moves and frees them, so
// any pointer may lead to something else by now.
#pragma once
#include "runtimes/process_memory.h"
#include "runtimes/v8/layout.h"

namespace sonde::runtimes::v8 {

constexpr bool is_pointer(uint64_t word) { return word % word_size == 1 && word >> 56 == 0; }
constexpr bool is_small_integer(uint64_t word) { return static_cast<uint32_t>(word) == 0; }
constexpr int32_t small_integer(uint64_t word) { return static_cast<int32_t>(word >> 32); }

// The start of an object, and whatever follows a small one, as one system call has read it.
struct Object {
  static constexpr int32_t no_type = -1;

  uint64_t pointer = 0;
  int32_t type = no_type;
  uint32_t size = 0;  // Of what was read.
  std::array<std::byte, 256> bytes;

  // 0 beyond what was read.
  template <typename T = uint64_t>
  T at(int64_t offset) const {
    return offset >= 0 && offset + sizeof(T) <= size ? load<T>(&bytes[offset]) : 0;
  }
  int32_t integer_at(int64_t offset) const { return small_integer(at(offset)); }
};

struct Characters {
  uint64_t address = 0;
  uint32_t count = 0;
  bool is_wide = false;  // UTF-16. Otherwise Latin-1.
};

class Heap {
 public:
  Heap(const ProcessMemory& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  const ProcessMemory& memory() const { return memory_; }
  const Layout& layout() const { return layout_; }

  Object object(uint64_t pointer);  // Without a type if there is none.
  std::optional<uint64_t> word(const Object& object, int64_t offset) const;
  std::optional<Bytes> bytes(const Object& object, int64_t offset, uint64_t size) const;
  std::optional<Bytes> byte_array(uint64_t pointer);
  Object literal(const Object& literals, int32_t index);  // One of those that optimized code refers to.
  // Whether it lies where short-lived objects do, so that its place may have been used again within milliseconds.
  bool is_young(uint64_t pointer) const;

  bool is_string(const Object& object) const { return object.type >= 0 && object.type < layout_.type.first_non_string; }
  std::optional<std::vector<Characters>> pieces_of(const Object& string);
  std::optional<std::string> text(const Object& string);  // In UTF-8. A very long one is cut.

 private:
  int32_t type_of_map(uint64_t map);

  const ProcessMemory& memory_;
  const Layout& layout_;
  absl::flat_hash_map<uint64_t, uint16_t> types_;
};

}  // namespace sonde::runtimes::v8
