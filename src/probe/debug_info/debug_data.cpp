#include "probe/debug_info/debug_data.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace sonde::probe {
namespace {

std::string normal_path(std::string_view path) { return std::filesystem::path(path).lexically_normal(); }

bool has_tail(std::string_view path, std::string_view tail) {
  return path.ends_with(tail) && (path.size() == tail.size() || path[path.size() - tail.size() - 1] == '/');
}

SourceName make_source_name(Dwarf_Die unit, std::string_view name) {
  const std::string folder(name_of(unit, DW_AT_comp_dir));
  const bool is_whole = name.starts_with('/') || folder.empty() || name.starts_with(folder + "/");
  return {normal_path(is_whole ? std::string(name) : folder + "/" + std::string(name)), std::string(name)};
}

bool lists_file(Dwarf_Die unit, std::string_view typed) {
  Dwarf_Files* files = nullptr;
  size_t count = 0;
  if (dwarf_getsrcfiles(&unit, &files, &count) != 0) return false;
  const std::string_view file_name = typed.substr(typed.rfind('/') + 1);
  for (size_t index = 0; index < count; ++index) {
    const char* name = dwarf_filesrc(files, index, nullptr, nullptr);
    if (name && has_tail(name, file_name) && make_source_name(unit, name).is_named_by(typed)) return true;
  }
  return false;
}

void collect_functions(Dwarf_Die parent, bool is_flat, int depth, std::vector<Dwarf_Die>& functions) {
  for_each_child(parent, [&](Dwarf_Die child) {
    if (dwarf_tag(&child) == DW_TAG_subprogram &&
        (dwarf_hasattr(&child, DW_AT_low_pc) || dwarf_hasattr(&child, DW_AT_ranges))) {
      functions.push_back(child);
    }
    if (!is_flat && depth < deepest_entry) collect_functions(child, is_flat, depth + 1, functions);
  });
}

}  // namespace

bool SourceName::is_named_by(std::string_view typed) const {
  const std::string wanted = normal_path(typed);
  if (has_tail(path, wanted)) return true;
  // The sources may have been moved since, or be named from another folder.
  if (wanted.starts_with('/')) return !shown.starts_with('/') && has_tail(wanted, normal_path(shown));
  std::error_code error;
  return wanted.starts_with("..") && normal_path(std::filesystem::absolute(wanted, error).string()) == path;
}

DebugData::DebugData(const File& file, const File& supplement, WorkerPool& pool)
    : pool_(pool), sections_(file, image::DebugSections::Extent::everything), sessions_(pool.size()) {
  if (supplement) supplement_.emplace(supplement, image::DebugSections::Extent::everything);
  sessions_[0] = new_session();
  Dwarf_Off next = 0;
  size_t header_size = 0;
  for (Dwarf_Off offset = 0;
       dwarf_nextcu(sessions_[0]->get(), offset, &next, &header_size, nullptr, nullptr, nullptr) == 0 && next > offset;
       offset = next) {
    units_.push_back(offset + header_size);
  }
  // Split units need this section, so most files are spared the search.
  if (file->section(".debug_addr")) {
    is_split_ = std::ranges::any_of(units_, [&](Dwarf_Off offset) {
      Dwarf_Die unit;
      return dwarf_offdie(sessions_[0]->get(), offset, &unit) &&
             (dwarf_hasattr(&unit, DW_AT_dwo_name) || dwarf_hasattr(&unit, DW_AT_GNU_dwo_name));
    });
  }
  if (is_split_) sessions_[0] = new_session();
}

DebugData::Session DebugData::new_session() const {
  if (is_split_) return std::make_unique<image::DwarfHandle>(file());
  return std::make_unique<image::DwarfHandle>(sections_, supplement_ ? &*supplement_ : nullptr);
}

std::optional<Dwarf_Die> DebugData::open_unit(const Session& session, size_t index) const {
  Dwarf_Die unit;
  if (!dwarf_offdie(session->get(), units_[index], &unit)) return std::nullopt;
  Dwarf_Die split{};
  if (is_split_) dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  return split.addr ? split : unit;
}

ByteSpan DebugData::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_.entries(), name, &image::DebugSections::Entry::name);
  return found == sections_.entries().end() ? ByteSpan() : found->bytes;
}

bool DebugData::is_code(LinkAddress address) const {
  return std::ranges::any_of(file().sections(), [&](const image::Section& section) {
    return (section.flags & SHF_EXECINSTR) && section.contains(address);
  });
}

std::vector<Dwarf_Die> DebugData::functions_in(Dwarf_Die unit) const {
  std::vector<Dwarf_Die> functions;
  collect_functions(unit, is_c_unit(unit), 0, functions);
  std::erase_if(functions, [&](Dwarf_Die function) {
    const auto start = start_of(function);
    return !start || !is_code(*start);
  });
  return functions;
}

std::optional<Dwarf_Die> DebugData::function_at(LinkAddress address) {
  const auto search = [&](Dwarf_Die unit) -> std::optional<Dwarf_Die> {
    for (Dwarf_Die function : functions_in(unit)) {
      if (dwarf_haspc(&function, raw(address)) > 0) return function;
    }
    return std::nullopt;
  };
  // The index saves opening every unit, but clang and Go write none.
  if (Dwarf_Die unit; !is_split_ && dwarf_addrdie(sessions_[0]->get(), raw(address), &unit)) {
    if (const auto function = search(unit)) return function;
  }
  // Numbers count down, so that of the units that claim one function the first wins, as it did in the linker.
  if (!units_by_address_) {
    const image::CodeBounds bounds(file());
    std::vector<image::NumberedRange> ranges;
    for (size_t index = 0; index < units_.size(); ++index) {
      if (Dwarf_Die unit; dwarf_offdie(sessions_[0]->get(), units_[index], &unit))
        bounds.add_ranges(unit, units_.size() - index, ranges);
    }
    units_by_address_.emplace(std::move(ranges));
  }
  const auto number = units_by_address_->find(address);
  const auto unit = number ? open_unit(sessions_[0], units_.size() - *number) : std::nullopt;
  return unit ? search(*unit) : std::nullopt;
}

void DebugData::for_each_unit(const std::function<void(size_t, Dwarf_Die)>& visit) {
  pool_.for_each(units_.size(), [&](size_t index, size_t worker) {
    if (!sessions_[worker]) sessions_[worker] = new_session();
    if (const auto unit = open_unit(sessions_[worker], index)) visit(index, *unit);
  });
}

// Where names are offsets into the one table of strings, a unit must hold the bytes of such an offset.
std::function<bool(Dwarf_Die)> DebugData::mention_test(std::string_view name) const {
  constexpr size_t max_offsets = 4;
  const auto always = [](Dwarf_Die) { return true; };
  // A name that is no longer than an offset is written in its place.
  if (name.size() < sizeof(uint32_t) || supplement_ || is_split_ || !section(".debug_str_offsets").empty() ||
      file().byte_order() != ByteOrder::native) {
    return always;
  }
  const std::string_view strings = as_text(section(".debug_str"));
  const std::string wanted = std::string(name) + '\0';
  std::vector<uint32_t> offsets;
  for (size_t at = 0; offsets.size() <= max_offsets && (at = strings.find(wanted, at)) != std::string::npos; ++at) {
    offsets.push_back(at);
  }
  if (offsets.empty() || offsets.size() > max_offsets) return always;
  return [this, offsets, info = section(".debug_info")](Dwarf_Die unit) {
    const size_t start = std::min<size_t>(dwarf_dieoffset(&unit), info.size());
    const auto next = std::ranges::upper_bound(units_, start);
    const size_t end = next == units_.end() ? info.size() : std::min<size_t>(*next, info.size());
    return std::ranges::any_of(offsets, [&](uint32_t offset) {
      return ::memmem(info.data() + start, end - start, &offset, sizeof offset) != nullptr;
    });
  };
}

std::vector<Dwarf_Die> DebugData::find_entries(std::string_view name, const std::function<bool(Dwarf_Die)>& test) {
  return search_units<Dwarf_Die>([&](Dwarf_Die unit, std::vector<Dwarf_Die>& found) {
    for_each_outer_entry(unit, [&](Dwarf_Die entry) {
      if (name_of(entry) == name && test(entry)) found.push_back(entry);
    });
  });
}

std::vector<Dwarf_Die> DebugData::units_with_file(std::string_view typed) {
  std::vector<Dwarf_Die> found;
  // A file that was compiled itself is hardly ever included too. But with LTO its code is also in other units: gcc
  // then leaves its own without any, while LLVM gives no sign.
  for (size_t index = 0; index < units_.size(); ++index) {
    const auto unit = open_unit(sessions_[0], index);
    if (!unit || !make_source_name(*unit, name_of(*unit)).is_named_by(typed)) continue;
    if (!functions_in(*unit).empty()) found.push_back(*unit);
  }
  const auto may_be_lto = [](Dwarf_Die unit) { return name_of(unit, DW_AT_producer).find("GNU C") != 0; };
  if (!found.empty() && std::ranges::none_of(found, may_be_lto)) return found;

  // libdw decodes a whole line table to list its files, and keeps it until the session ends.
  constexpr size_t units_per_session = 64;
  std::vector<char> has_file(units_.size());
  pool_.for_each((units_.size() + units_per_session - 1) / units_per_session, [&](size_t batch, size_t) {
    const Session session = new_session();
    for (size_t index = batch * units_per_session; index < std::min(units_.size(), (batch + 1) * units_per_session);
         ++index) {
      Dwarf_Die unit;
      has_file[index] = dwarf_offdie(session->get(), units_[index], &unit) && lists_file(unit, typed);
    }
  });
  found.clear();
  for (size_t index = 0; index < units_.size(); ++index) {
    if (const auto unit = has_file[index] ? open_unit(sessions_[0], index) : std::nullopt) found.push_back(*unit);
  }
  return found;
}

const SourceName* DebugData::source_name(Dwarf_Die unit, const char* name) {
  if (!name) return nullptr;
  const std::lock_guard lock(names_mutex_);
  const SourceName*& known = names_by_text_[name];
  if (!known) {
    const SourceName made = make_source_name(unit, name);
    known = &names_by_path_.try_emplace(made.path, made).first->second;
  }
  return known;
}

// Not dwarf_decl_file, which takes DWARF 5's file 0 for none and can abort.
SourceLine DebugData::place_of(Dwarf_Die entry, unsigned file, unsigned line, unsigned column) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Die unit;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, file, &attribute), &index) != 0 ||
      !dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return {};
  }
  const auto number = [&](unsigned name) { return static_cast<int>(number_of(entry, name).value_or(0) & 0xfffffff); };
  return {source_name(unit, dwarf_filesrc(files, index, nullptr, nullptr)), number(line), number(column)};
}

SourceLine DebugData::definition_of(Dwarf_Die entry) {
  return place_of(entry, DW_AT_decl_file, DW_AT_decl_line, DW_AT_decl_column);
}

SourceLine DebugData::call_of(Dwarf_Die inlined) {
  return place_of(inlined, DW_AT_call_file, DW_AT_call_line, DW_AT_call_column);
}

}  // namespace sonde::probe
