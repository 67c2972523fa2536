// V8's builtins: machine code in its binary that has no unwind entries, among it the interpreter.
#pragma once
#include <absl/container/flat_hash_set.h>

#include "runtimes/runtime.h"

namespace sonde::runtimes::v8 {

// Found through V8's own tables, since distributions strip the symbols. Offsets count from the first builtin.
class BuiltinTable {
 public:
  enum class Role : uint8_t {
    other,
    runs_function,  // The frame that it runs in is a JavaScript function's.
    handler,        // Of one bytecode.
    write_barrier,  // The only kind that is called by code without a frame.
    deoptimizer,    // It takes its caller's frame apart.
  };

  static Result<BuiltinTable> read(const RuntimeBinary& binary);

  LinkAddress start() const { return start_; }
  ByteSpan code() const { return code_; }
  Role role_at(uint64_t offset) const;

 private:
  struct Builtin {
    uint32_t offset = 0;
    Role role = Role::other;
  };

  LinkAddress start_{};
  ByteSpan code_;
  std::vector<Builtin> builtins_;  // By offset.
};

// Each isolate maps or copies the builtins once more, within a short call's reach of the code that it generates.
class BuiltinPlaces {
 public:
  BuiltinPlaces(const RuntimeProcess& process, const BuiltinTable& table);

  // Looks for a copy around the address, unless that has been done.
  void explore(uint64_t address, bool is_in_file);
  std::optional<uint64_t> offset_of(uint64_t address) const;
  // The address by which a builtin's name can be found. A copy that maps no file has none.
  RuntimeAddress named_address(uint64_t address) const;

 private:
  struct Copy {
    uint64_t start = 0;
    bool is_in_file = false;
  };

  const Copy* copy_at(uint64_t address) const;
  std::optional<uint64_t> search_copy(uint64_t address) const;

  const ProcessMemory& memory_;
  ByteSpan code_;
  uint64_t original_;
  std::vector<Copy> copies_;
  absl::flat_hash_set<uint64_t> other_regions_;
};

}  // namespace sonde::runtimes::v8
