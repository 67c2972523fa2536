// One compilation unit's line table, in a quarter of the room that libdw takes.
#pragma once
#include <elfutils/libdw.h>

#include "image/image.h"

namespace sonde::image {

class LineIndex {
 public:
  LineIndex() = default;
  // libdw sorts the rows of discarded code in among the others, so no line below `discarded_end` can be trusted.
  LineIndex(Dwarf_Die& unit, LinkAddress discarded_end);

  SourceFrame position_of(LinkAddress address) const;  // Without the function.
  std::string_view file(size_t index) const { return index < files_.size() ? files_[index] : std::string_view(); }
  size_t size() const { return rows_.size(); }

 private:
  struct Row {
    LinkAddress address{};
    uint32_t file = 0;
    uint32_t line = 0;
  };

  void read_files(Dwarf_Die& unit);

  std::vector<std::string> files_;
  std::vector<Row> rows_;
};

}  // namespace sonde::image
