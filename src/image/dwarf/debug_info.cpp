#include "image/dwarf/debug_info.h"

#include <dwarf.h>

#include <filesystem>

#include <elfutils/libdw.h>

#include "image/dwarf/debug_sections.h"
#include "image/dwarf/dwarf_handle.h"
#include "image/dwarf/line_program.h"
#include "image/dwarf/scope_index.h"
#include "image/dwarf/split_package.h"
#include "image/image.h"

namespace sonde::image {
namespace {

// One compilation unit's line table, in a quarter of the room that libdw takes.
class LineIndex {
 public:
  LineIndex() = default;
  LineIndex(Dwarf_Die& unit, const DebugSections& sections, const CodeBounds& bounds);

  SourceFrame position_of(LinkAddress address) const;  // Without the function.
  std::string_view file(size_t index) const { return index < files_.size() ? files_[index] : std::string_view(); }
  // How many rows libdw holds on to, having read the table for the names of its files.
  size_t rows_in_session() const { return rows_in_session_; }
  bool is_damaged() const { return is_damaged_; }

 private:
  void read_files(Dwarf_Die& unit);

  std::vector<std::string> files_;
  std::vector<LineRow> rows_;
  size_t rows_in_session_ = 0;
  bool is_damaged_ = false;
};

LineIndex::LineIndex(Dwarf_Die& unit, const DebugSections& sections, const CodeBounds& bounds) {
  Dwarf_Attribute attribute;
  if (!dwarf_attr(&unit, DW_AT_stmt_list, &attribute)) return;
  is_damaged_ = true;
  Dwarf_Word offset = 0;
  const auto entries = sections.entries();
  const auto tables = std::ranges::find(entries, ".debug_line", &DebugSections::Entry::name);
  if (tables == entries.end() || dwarf_formudata(&attribute, &offset) != 0 || offset >= tables->bytes.size()) return;
  auto rows = run_line_program(tables->bytes.subspan(offset), sections.file().byte_order(), bounds);
  if (Dwarf_Lines* lines = nullptr; !rows || dwarf_getsrclines(&unit, &lines, &rows_in_session_) != 0) return;
  is_damaged_ = false;
  rows_ = *std::move(rows);
  read_files(unit);
}

void LineIndex::read_files(Dwarf_Die& unit) {
  Dwarf_Files* files = nullptr;
  size_t count = 0;
  if (dwarf_getsrcfiles(&unit, &files, &count) != 0) return;
  std::string folder(text_attribute(unit, DW_AT_comp_dir));
  if (!folder.empty()) folder += '/';
  for (size_t index = 0; index < count; ++index) {
    const char* name = dwarf_filesrc(files, index, nullptr, nullptr);
    std::string& path = files_.emplace_back(name && name != std::string_view("???") ? name : "");
    if (!path.empty() && !path.starts_with('/') && !path.starts_with(folder)) path.insert(0, folder);
  }
}

SourceFrame LineIndex::position_of(LinkAddress address) const {
  const auto after = std::ranges::upper_bound(rows_, address, {}, &LineRow::address);
  if (after == rows_.begin()) return {};
  return {{}, file(after[-1].file), after[-1].line};
}

struct UnitIndex {
  LineIndex lines;
  ScopeIndex scopes;
};

struct Unit {
  Dwarf_Off offset = 0;
  Lazy<UnitIndex> index;
};

struct Session {
  DwarfHandle in_memory;
  std::optional<DwarfHandle> on_disk;
  size_t rows_read = 0;
};

// libdw frees nothing before its session ends, so one that has read this many lines is not used again.
constexpr size_t max_rows_per_session = 30'000;

std::optional<Dwarf_Die> split_unit_of(Dwarf* dwarf, Dwarf_Off skeleton_offset) {
  Dwarf_Die skeleton;
  Dwarf_Die split{};
  if (!dwarf_offdie(dwarf, skeleton_offset, &skeleton)) return std::nullopt;
  dwarf_cu_info(skeleton.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  return split.addr ? std::optional(split) : std::nullopt;
}

}  // namespace

class DebugInfo::Units {
 public:
  Units(const std::shared_ptr<const ElfFile>& file, const DebugSource& source)
      : source_(source), sections_(file), bounds_(*file) {
    find_supplement();
    list_units();
  }

  const UnitIndex* index_at(LinkAddress address) {
    const auto number = by_address_.find(address);
    if (!number) return nullptr;
    const Unit& unit = units_[last_number - *number];
    return &unit.index.get([&] { return make_index(unit); });
  }

 private:
  // Numbers count down, so that of the units that claim one function the first wins, as it did in the linker.
  static constexpr uint32_t last_number = INT32_MAX;

  const ElfFile& file() const { return sections_.file(); }

  void find_supplement() {
    const auto link = supplement_link(file());
    if (!link) return;
    if (auto found = source_.supplement(file(), *link)) {
      supplement_.emplace(std::move(found));
    } else {
      source_.warn({"inlined functions in " + file().path() + " will have no names",
                    "the file that it shares debug info with, " + link->path + ", is missing or of another build",
                    "install the whole debug package, or set DEBUGINFOD_URLS"});
    }
  }

  // From the units themselves, as clang and Go write no .debug_aranges.
  void list_units() {
    auto session = take_session();
    std::vector<NumberedRange> ranges;
    Dwarf_CU* unit = nullptr;
    Dwarf_Die entry;
    int result = 0;
    while ((result = dwarf_get_units(session->in_memory.get(), unit, &unit, nullptr, nullptr, &entry, nullptr)) == 0) {
      if (!entry.addr) continue;  // Of an unknown version.
      bounds_.add_ranges(entry, last_number - units_.size(), ranges);
      units_.emplace_back(dwarf_dieoffset(&entry));
      if (units_.size() % 128 == 0) file().release_pages();
    }
    if (result < 0) warn_of_damage();
    by_address_ = RangeMap(std::move(ranges));
    put_back(std::move(session));
  }

  UnitIndex make_index(const Unit& unit) {
    auto session = take_session();
    UnitIndex index;
    if (Dwarf_Die entry; dwarf_offdie(session->in_memory.get(), unit.offset, &entry)) {
      index.lines = LineIndex(entry, sections_, bounds_);
      if (index.lines.is_damaged()) warn_of_damage();
      index.scopes = read_scopes(entry, *session);
    }
    session->rows_read += index.lines.rows_in_session();
    put_back(std::move(session));
    return index;
  }

  ScopeIndex read_scopes(Dwarf_Die& unit, Session& session) const {
    const std::string_view dwo =
        text_attribute(unit, dwarf_hasattr(&unit, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
    if (dwo.empty()) return {unit, bounds_, ScopeIndex::Names::lasting};
    const DebugSource::File& package = package_.get([this] { return source_.split_package(file()); });
    if (const auto unpacked = package ? UnpackedUnit::find(*package, unit, sections_) : nullptr)
      return {unpacked->entry(), bounds_, ScopeIndex::Names::copied};
    if (auto split = find_split_unit(unit, dwo, session)) return {*split, bounds_, ScopeIndex::Names::copied};
    warn_of_missing_dwo();
    return {unit, bounds_, ScopeIndex::Names::lasting};  // clang can leave inlined calls in the skeleton.
  }

  std::optional<Dwarf_Die> find_split_unit(Dwarf_Die& skeleton, std::string_view dwo, Session& session) const {
    namespace fs = std::filesystem;
    // libdw opens these blindly, and would wait for ever on a FIFO.
    const fs::path folder = fs::path(file().path()).parent_path();
    for (const fs::path& path : {folder / dwo, folder / text_attribute(skeleton, DW_AT_comp_dir) / dwo}) {
      if (std::error_code error; fs::is_other(path, error)) return std::nullopt;
    }
    const Dwarf_Off offset = dwarf_dieoffset(&skeleton);
    if (auto split = split_unit_of(session.in_memory.get(), offset)) return split;
    if (!session.on_disk) session.on_disk.emplace(file());
    return split_unit_of(session.on_disk->get(), offset);
  }

  void warn_of_missing_dwo() const {
    source_.warn({"inlined functions in " + file().path() + " will be missing",
                  "its .dwo files, or their .dwp package, are gone, unreadable or of another build",
                  "keep them where the compiler wrote them, or the package beside the program"});
  }

  void warn_of_damage() const {
    source_.warn({"source lines in " + file().path() + " will be missing", "its debug info is damaged",
                  "rebuild or reinstall that file"});
  }

  std::unique_ptr<Session> take_session() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::unique_ptr<Session>(new Session{{sections_, supplement_ ? &*supplement_ : nullptr}});
    auto session = std::move(idle_.back());
    idle_.pop_back();
    return session;
  }

  void put_back(std::unique_ptr<Session> session) {
    if (session->rows_read > max_rows_per_session) {
      file().release_pages();
      return;
    }
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(session));
  }

  const DebugSource& source_;
  DebugSections sections_;
  std::optional<DebugSections> supplement_;
  Lazy<DebugSource::File> package_;
  CodeBounds bounds_;
  std::deque<Unit> units_;
  RangeMap by_address_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Session>> idle_;
};

DebugInfo::DebugInfo(const std::shared_ptr<const ElfFile>& file, const DebugSource& source)
    : units_(std::make_unique<Units>(file, source)) {}

DebugInfo::~DebugInfo() = default;

std::vector<SourceFrame> DebugInfo::frames_at(LinkAddress address) const {
  const UnitIndex* unit = units_->index_at(address);
  if (!unit) return {};
  SourceFrame frame = unit->lines.position_of(address);
  const ScopeIndex::Scope* scope = unit->scopes.innermost_at(address);
  if (!scope && !frame.file.empty()) return {frame};
  std::vector<SourceFrame> frames;
  for (; scope; scope = unit->scopes.caller_of(*scope)) {
    frames.push_back({scope->function, frame.file, frame.line});
    frame = {{}, unit->lines.file(scope->call_file), scope->call_line};
  }
  return frames;
}

}  // namespace sonde::image
