// The DWARF of one binary. Each worker has a libdw session of its own. An entry stays valid as long as this object,
// and once a search is over the calling thread may use those of any session.
#pragma once
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "base/worker_pool.h"
#include "image/dwarf/code_bounds.h"
#include "image/dwarf/dwarf_handle.h"
#include "probe/code/entries.h"

namespace sonde::probe {

// There is one of these for each file, so pointers can be compared.
struct SourceName {
  std::string path;   // With the folder that it was compiled in.
  std::string shown;  // As the debug info has it.

  bool is_named_by(std::string_view typed) const;
};

struct SourceLine {
  const SourceName* file = nullptr;
  int line = 0;
  int column = 0;

  bool operator==(const SourceLine&) const = default;
};

class DebugData {
 public:
  using File = std::shared_ptr<const image::ElfFile>;

  DebugData(const File& file, const File& supplement, WorkerPool& pool);

  const image::ElfFile& file() const { return sections_.file(); }
  ByteSpan frame_section() const { return section(".debug_frame"); }
  bool is_code(LinkAddress address) const;

  // The function that owns the code at the address, not one that is inlined there.
  std::optional<Dwarf_Die> function_at(LinkAddress address);
  // Every function of the unit that has code of its own.
  std::vector<Dwarf_Die> functions_in(Dwarf_Die unit) const;
  // The units whose line tables have the file. A header is in many.
  std::vector<Dwarf_Die> units_with_file(std::string_view typed);

  // A test, far quicker than reading a unit, that is false only if none of its entries has exactly that name.
  std::function<bool(Dwarf_Die unit)> mention_test(std::string_view name) const;
  // The entries of that name, outside functions, that pass the test. The test runs in parallel.
  std::vector<Dwarf_Die> find_entries(std::string_view name, const std::function<bool(Dwarf_Die)>& test);

  // What `search` finds in all the units, in their order. It runs in parallel.
  template <typename T>
  std::vector<T> search_units(const std::function<void(Dwarf_Die unit, std::vector<T>& found)>& search) {
    std::vector<std::vector<T>> by_unit(units_.size());
    for_each_unit([&](size_t index, Dwarf_Die unit) { search(unit, by_unit[index]); });
    std::vector<T> all;
    for (const std::vector<T>& found : by_unit) all.insert(all.end(), found.begin(), found.end());
    return all;
  }

  // These three are safe across threads.
  const SourceName* source_name(Dwarf_Die unit, const char* name);
  SourceLine definition_of(Dwarf_Die entry);
  SourceLine call_of(Dwarf_Die inlined);

 private:
  using Session = std::unique_ptr<image::DwarfHandle>;

  ByteSpan section(std::string_view name) const;
  Session new_session() const;
  std::optional<Dwarf_Die> open_unit(const Session& session, size_t index) const;
  void for_each_unit(const std::function<void(size_t index, Dwarf_Die unit)>& visit);
  SourceLine place_of(Dwarf_Die entry, unsigned file, unsigned line, unsigned column);

  WorkerPool& pool_;
  image::DebugSections sections_;
  std::optional<image::DebugSections> supplement_;
  bool is_split_ = false;
  std::vector<Session> sessions_;  // By worker.
  std::vector<Dwarf_Off> units_;
  std::optional<image::RangeMap> units_by_address_;
  std::mutex names_mutex_;
  std::map<const char*, const SourceName*> names_by_text_;
  std::map<std::string, SourceName> names_by_path_;
};

}  // namespace sonde::probe
