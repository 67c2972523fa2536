// Reads Python's objects, each only after a look at its type.
#pragma once
#include "runtimes/cpython/layout.h"
#include "runtimes/runtime.h"

namespace sonde::runtimes::cpython {

class Objects {
 public:
  Objects(const ProcessMemory& memory, const Layout& layout) : memory_(memory), layout_(layout) {}

  uint64_t word(uint64_t object, int32_t offset) const { return memory_.read(object + offset).value_or(0); }
  bool is_code(uint64_t object) const;                       // And not yet freed.
  std::optional<std::string> string(uint64_t object) const;  // As UTF-8.
  std::optional<Bytes> bytes(uint64_t object) const;

  // Before 3.11 a code object knows only its own name. If a class among the globals has it as a method of that name,
  // this gives the method's qualified one.
  std::optional<std::string> method_name(uint64_t code, uint64_t name, uint64_t globals);

 private:
  struct DictEntry {
    uint64_t hash, key, value;
  };
  struct Module {
    size_t global_count = 0;
    std::vector<uint64_t> class_dicts;
  };

  bool has_type(uint64_t object, std::string_view name) const;
  std::vector<DictEntry> entries_of(uint64_t dict) const;
  const std::vector<uint64_t>& classes_among(uint64_t globals, std::span<const DictEntry> entries);

  const ProcessMemory& memory_;
  const Layout& layout_;
  mutable absl::flat_hash_map<uint64_t, std::string> type_names_;
  absl::flat_hash_map<uint64_t, Module> modules_;  // By their globals.
};

}  // namespace sonde::runtimes::cpython
