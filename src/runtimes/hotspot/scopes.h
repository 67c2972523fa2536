// A compiled method's record of which methods are inlined, and at which bytecodes they stand, at each call and poll.
#pragma once
#include "runtimes/hotspot/methods.h"

namespace sonde::runtimes::hotspot {

class Scopes {
 public:
  struct Tables {
    Bytes places, scopes, metadata;
  };

  Scopes() = default;
  Scopes(const Layout& layout, uint64_t code_start, Tables tables);

  size_t held_bytes() const;
  bool describes(uint64_t pc) const;
  // Appends the methods of the first place at or after `pc`, the innermost first. False if there is none.
  bool name_frames(uint64_t pc, Methods& methods, std::vector<RuntimeAddress>& named);

 private:
  struct Place {
    uint32_t pc_offset;
    uint32_t scope_offset;
  };

  std::vector<Place>::const_iterator place_from(uint64_t pc) const;
  const JavaMethod* method_numbered(uint32_t number, Methods& methods);

  int version_ = 0;
  uint64_t code_start_ = 0;
  std::vector<Place> places_;
  Bytes scopes_;
  Bytes metadata_;
  std::vector<std::shared_ptr<const JavaMethod>> methods_;  // For each word of the metadata, once it has been needed.
};

}  // namespace sonde::runtimes::hotspot
