// Names for generated code that belongs to no method, such as "[jbyte_arraycopy]".
#pragma once
#include "runtimes/hotspot/blob.h"

namespace sonde::runtimes::hotspot {

class StubNames {
 public:
  explicit StubNames(const RuntimeProcess& process) : process_(process) {}

  RuntimeAddress address_for(const Blob& blob, uint64_t pc);
  RuntimeAddress address_named(const std::string& name);

 private:
  struct Routine {
    uint64_t start = 0, end = 0;
    std::string name;
  };

  void read_new_routines();
  const Routine* routine_at(uint64_t pc) const;

  const RuntimeProcess& process_;
  std::optional<uint64_t> list_variable_;
  uint64_t newest_entry_ = 0;
  std::map<uint64_t, Routine> routines_;  // By their ends.
  absl::flat_hash_map<std::string, RuntimeAddress> addresses_;
};

}  // namespace sonde::runtimes::hotspot
