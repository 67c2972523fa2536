// Makes packed tables of a file's compilation units, with libdw. Different units can be read in parallel.
#pragma once
#include "image/debug_source.h"
#include "image/dwarf/debug_sections.h"
#include "image/dwarf/scope_reader.h"

namespace sonde::image {

class UnitReader {
 public:
  struct Table {
    Bytes bytes;
    bool is_whole = true;  // If not, the user has been warned.
  };

  // Numbers count down, so that of the units that claim one function the first wins, as it did in the linker.
  static constexpr uint32_t first_number = INT32_MAX;

  UnitReader(const std::shared_ptr<const ElfFile>& file, const DebugSource& source);  // `source` must outlive it.
  ~UnitReader();

  Table list_units() const;                // The units' offsets, and the view of a RangeMap of their numbers.
  Table read_unit(uint64_t offset) const;  // For a UnitTable.

 private:
  struct Session;

  const ElfFile& file() const { return sections_.file(); }
  std::optional<UnitScopes> read_split_scopes(Dwarf_Die& unit, std::string_view dwo, Session& session,
                                              TablePacker& names) const;
  void warn_of_damage() const;
  std::unique_ptr<Session> take_session() const;
  void put_back(std::unique_ptr<Session> session) const;

  const DebugSource& source_;
  DebugSections sections_;
  std::optional<DebugSections> supplement_;
  bool lacks_supplement_ = false;
  Lazy<DebugSource::File> package_;
  CodeBounds bounds_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Session>> idle_;
};

}  // namespace sonde::image
