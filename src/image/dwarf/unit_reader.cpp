#include "image/dwarf/unit_reader.h"

#include <dwarf.h>

#include <filesystem>

#include "image/dwarf/dwarf_handle.h"
#include "image/dwarf/split_package.h"
#include "image/dwarf/unit_table.h"

namespace sonde::image {
namespace {

std::optional<Dwarf_Die> split_unit_of(Dwarf* dwarf, Dwarf_Off skeleton_offset) {
  Dwarf_Die skeleton;
  Dwarf_Die split{};
  if (!dwarf_offdie(dwarf, skeleton_offset, &skeleton)) return std::nullopt;
  dwarf_cu_info(skeleton.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  return split.addr ? std::optional(split) : std::nullopt;
}

std::optional<LineTable> read_unit_lines(Dwarf_Die& unit, const DebugSections& sections, const CodeBounds& bounds) {
  Dwarf_Attribute attribute;
  if (!dwarf_attr(&unit, DW_AT_stmt_list, &attribute)) return LineTable();
  Dwarf_Word offset = 0;
  if (dwarf_formudata(&attribute, &offset) != 0) return std::nullopt;
  return read_line_table(sections, offset, text_attribute(unit, DW_AT_comp_dir), bounds);
}

}  // namespace

struct UnitReader::Session {
  DwarfHandle in_memory;
  std::optional<DwarfHandle> on_disk;
  size_t split_units = 0;
  size_t bytes_made = 0;  // Since pages were last released.
};

UnitReader::UnitReader(const std::shared_ptr<const ElfFile>& file, const DebugSource& source)
    : source_(source), sections_(file), bounds_(*file) {
  const auto link = supplement_link(*file);
  if (!link) return;
  if (auto found = source_.supplement(*file, *link)) {
    supplement_.emplace(std::move(found));
    return;
  }
  lacks_supplement_ = true;
  source_.warn({"inlined functions in " + file->path() + " will have no names",
                "the file that it shares debug info with, " + link->path + ", is missing or of another build",
                "install the whole debug package, or set DEBUGINFOD_URLS"});
}

UnitReader::~UnitReader() = default;

// From the units themselves, as clang and Go write no .debug_aranges.
UnitReader::Table UnitReader::list_units() const {
  auto session = take_session();
  std::vector<uint64_t> offsets;
  std::vector<NumberedRange> ranges;
  Dwarf_CU* unit = nullptr;
  Dwarf_Die entry;
  int result = 0;
  while ((result = dwarf_get_units(session->in_memory.get(), unit, &unit, nullptr, nullptr, &entry, nullptr)) == 0) {
    if (!entry.addr) continue;  // Of an unknown version.
    bounds_.add_ranges(entry, first_number - offsets.size(), ranges);
    offsets.push_back(dwarf_dieoffset(&entry));
    if (offsets.size() % 128 == 0) file().release_pages();
  }
  if (result < 0) warn_of_damage();
  put_back(std::move(session));

  const RangeMap by_address(std::move(ranges));
  TablePacker packer;
  packer.add_array(offsets);
  packer.add_array(by_address.view().starts);
  packer.add_array(by_address.view().numbers);
  return {packer.finish(), result >= 0 && !lacks_supplement_};
}

UnitReader::Table UnitReader::read_unit(uint64_t offset) const {
  auto session = take_session();
  Dwarf_Die unit;
  if (!dwarf_offdie(session->in_memory.get(), offset, &unit)) return {.is_whole = false};
  const std::optional<LineTable> lines = read_unit_lines(unit, sections_, bounds_);
  if (!lines) warn_of_damage();

  TablePacker packer(file().bytes());
  const std::string_view dwo =
      text_attribute(unit, dwarf_hasattr(&unit, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
  std::optional<UnitScopes> scopes = dwo.empty() ? std::nullopt : read_split_scopes(unit, dwo, *session, packer);
  const bool lacks_dwo = !dwo.empty() && !scopes;
  if (lacks_dwo) {
    source_.warn({"inlined functions in " + file().path() + " will be missing",
                  "its .dwo files, or their .dwp package, are gone, unreadable or of another build",
                  "keep them where the compiler wrote them, or the package beside the program"});
  }
  if (!scopes) scopes = read_scopes(unit, bounds_, packer);  // clang can leave inlined calls in a skeleton.

  static const LineTable no_lines;
  Table table{UnitTable::pack(packer, lines ? *lines : no_lines, *scopes), lines && !lacks_dwo && !lacks_supplement_};
  if (!packer.is_whole()) warn_of_damage();
  table.is_whole &= packer.is_whole();
  session->bytes_made += table.bytes.size();
  put_back(std::move(session));
  return table;
}

std::optional<UnitScopes> UnitReader::read_split_scopes(Dwarf_Die& unit, std::string_view dwo, Session& session,
                                                        TablePacker& names) const {
  namespace fs = std::filesystem;
  const DebugSource::File& package = package_.get([this] { return source_.split_package(file()); });
  if (const auto unpacked = package ? UnpackedUnit::find(*package, unit, sections_) : nullptr)
    return read_scopes(unpacked->entry(), bounds_, names);

  // libdw opens these blindly, and would wait for ever on a FIFO.
  const fs::path folder = fs::path(file().path()).parent_path();
  for (const fs::path& path : {folder / dwo, folder / text_attribute(unit, DW_AT_comp_dir) / dwo}) {
    if (std::error_code error; fs::is_other(path, error)) return std::nullopt;
  }
  ++session.split_units;
  const Dwarf_Off offset = dwarf_dieoffset(&unit);
  std::optional<Dwarf_Die> split = split_unit_of(session.in_memory.get(), offset);
  if (!split && !session.on_disk) session.on_disk.emplace(file());
  if (!split) split = split_unit_of(session.on_disk->get(), offset);
  return split ? std::optional(read_scopes(*split, bounds_, names)) : std::nullopt;
}

void UnitReader::warn_of_damage() const {
  source_.warn({"source lines in " + file().path() + " will be missing", "its debug info is damaged",
                "rebuild or reinstall that file"});
}

std::unique_ptr<UnitReader::Session> UnitReader::take_session() const {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) return std::unique_ptr<Session>(new Session{{sections_, supplement_ ? &*supplement_ : nullptr}});
  auto session = std::move(idle_.back());
  idle_.pop_back();
  return session;
}

void UnitReader::put_back(std::unique_ptr<Session> session) const {
  constexpr size_t bytes_between_releases = 1 << 20;
  constexpr size_t most_split_units = 16;  // libdw holds each .dwo file until its session ends.
  if (session->bytes_made > bytes_between_releases) {
    session->bytes_made = 0;
    file().release_pages();
  }
  if (session->split_units > most_split_units) return;
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(session));
}

}  // namespace sonde::image
