// Where a file has code. A linker leaves the debug info of the functions that it discards at address 0, 1 or -1,
// from where it can reach over real code.
#pragma once
#include <elfutils/libdw.h>

#include "image/elf/elf_file.h"
#include "image/range_map.h"

namespace sonde::image {

class CodeBounds {
 public:
  explicit CodeBounds(const ElfFile& file) {
    std::vector<NumberedRange> code;
    for (const Section& section : file.sections()) {
      if (section.flags & SHF_EXECINSTR) code.push_back({section.address, section.address + section.size});
    }
    code_ = RangeMap(std::move(code));
  }

  bool contains(LinkAddress address) const { return code_.find(address).has_value(); }

  // Appends the ranges of real code that the entry owns.
  void add_ranges(Dwarf_Die& entry, uint32_t number, std::vector<NumberedRange>& ranges) const {
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
      if (contains(LinkAddress{start})) ranges.push_back({LinkAddress{start}, LinkAddress{end}, number});
    }
  }

 private:
  RangeMap code_;
};

}  // namespace sonde::image
