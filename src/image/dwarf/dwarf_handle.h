// A libdw session, for one thread at a time.
#pragma once
#include <elfutils/libdw.h>

#include "base/file.h"
#include "image/dwarf/debug_sections.h"
#include "image/elf/libelf_handle.h"

namespace sonde::image {

class DwarfHandle {
 public:
  // Over sections in memory, which must outlive it. It copies nothing, and its strings point into them.
  DwarfHandle(const DebugSections& sections, const DebugSections* supplement);
  DwarfHandle(std::span<const DebugSections::Entry> sections, ByteOrder order);
  // Over the file on disk, as only then does libdw look beside it for .dwo files.
  explicit DwarfHandle(const ElfFile& file);

  Dwarf* get() const { return dwarf_.get(); }  // Null if the file cannot be read, which libdw's functions accept.

 private:
  struct EndDwarf {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };

  std::unique_ptr<DwarfHandle> supplement_;
  UniqueFd fd_;
  Bytes headers_;
  ElfHandle elf_;
  std::unique_ptr<Dwarf, EndDwarf> dwarf_;
};

Bytes make_elf_of_sections(std::span<const DebugSections::Entry> sections);

// Empty if the entry lacks it.
std::string_view text_attribute(Dwarf_Die& entry, unsigned name);

}  // namespace sonde::image
