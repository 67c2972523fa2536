// The tables in which HotSpot describes its own structures to debuggers.
#pragma once
#include "runtimes/hotspot/remote.h"
#include "runtimes/runtime.h"

namespace sonde::runtimes::hotspot {

// Each look-up that finds nothing gives 0 or an empty Field.
class VmTables {
 public:
  // Until the library's initializers have run, entries are missing.
  explicit VmTables(const RuntimeProcess& process);

  Field field(std::string_view name) const;          // "Method::_constMethod"
  uint64_t address_of(std::string_view name) const;  // Of a static field.
  uint32_t size_of(std::string_view type) const;

 private:
  struct Member {
    std::string type;
    bool is_static = false;
    uint64_t place = 0;  // An address or an offset.
  };

  absl::flat_hash_map<std::string, Member> members_;
  absl::flat_hash_map<std::string, uint64_t> sizes_;
};

}  // namespace sonde::runtimes::hotspot
