// A .dwp file: the .dwo files of a program, packed into one. libdw reads those only from 0.192 on, and only beside the
// file that it was given. So one unit at a time is unpacked into a file in memory, for a made-up skeleton that names
// it.
#pragma once
#include "image/dwarf/dwarf_handle.h"

namespace sonde::image {

class UnpackedUnit {
 public:
  // Null if the package lacks the skeleton's unit, as one of another build does. `sections` are the skeleton's.
  static std::unique_ptr<UnpackedUnit> find(const ElfFile& package, Dwarf_Die& skeleton, const DebugSections& sections);

  Dwarf_Die& entry() { return entry_; }

 private:
  UniqueFd file_;
  Bytes skeleton_, abbreviations_;
  std::optional<DwarfHandle> handle_;
  Dwarf_Die entry_{};
};

}  // namespace sonde::image
