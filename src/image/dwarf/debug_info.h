// Lines and inlined calls from one file's DWARF. A unit's table is made when an address first falls in it, by whichever
// thread asks, and after that a look-up takes no lock. Where the index has the tables, the DWARF is not even opened.
#pragma once
#include "image/dwarf/unit_reader.h"
#include "image/dwarf/unit_table.h"

namespace sonde::image {

class DebugInfo {
 public:
  DebugInfo(std::shared_ptr<const ElfFile> file, const DebugSource& source);  // `source` must outlive it.

  std::vector<SourceFrame> frames_at(LinkAddress address) const;  // As Image::source_frames.

 private:
  struct Unit {
    Bytes made;
    UnitTable table;
  };

  // From the index, or else as `make` leaves it in `made`.
  template <typename Make>
  ByteSpan find_table(uint64_t number, Bytes& made, Make make) const;

  std::shared_ptr<const ElfFile> file_;
  const DebugSource& source_;
  std::unique_ptr<const Index> index_;
  Lazy<std::unique_ptr<const UnitReader>> reader_;
  Bytes made_list_;
  std::span<const uint64_t> unit_offsets_;
  RangeMap::View unit_by_address_;
  std::unique_ptr<Lazy<std::unique_ptr<const Unit>>[]> units_;
};

}  // namespace sonde::image
