#include "image/script/script_image.h"

#include <algorithm>
#include <mutex>

#include <fmt/format.h>

#include "image/elf/elf_builder.h"
#include "image/unwind/registers.h"

namespace sonde::image {
namespace {

// The ELF file has as many bytes, and half as many rows of lines.
constexpr uint64_t max_script_offset = 16 << 20;

void fit_to_limits(ScriptFunction& function) {
  for (std::string* text : {&function.name, &function.file})
    text->resize(std::min({text->size(), text->find('\0'), ScriptFunction::max_text}));
  if (function.name.empty()) function.name = "(anonymous)";
  if (function.first_line > INT32_MAX) function.first_line = 0;
  const uint32_t highest = function.first_line == 0 ? 0 : function.first_line + ScriptFunction::max_lines - 1;
  function.last_line = std::clamp(function.last_line, function.first_line, highest);
}

PlacedFunction place_at(const ScriptFunction& function, RuntimeAddress start) {
  return {raw(start), function.first_line, function.first_line == 0 ? 0 : function.last_line - function.first_line + 1};
}

}  // namespace

std::string script_image_path(std::string_view language) { return fmt::format("/[{}]", language); }

ScriptImage::ScriptImage(std::string_view language, size_t slot, const BuildId& id)
    : language_(language), path_(script_image_path(language)), start_{start_of_script_slot(slot)}, id_(id) {}

const ScriptImage::Entry& ScriptImage::insert(ScriptFunction function, uint64_t offset) {
  Entry& entry = by_offset_[offset];
  entry.function = std::move(function);
  entry.place = place_at(entry.function, start_ + offset);
  entry.symbol = {LinkAddress{offset}, entry.place.size(), entry.function.name};
  return entry;
}

PlacedFunction ScriptImage::add(ScriptFunction function) {
  fit_to_limits(function);
  const std::unique_lock lock(mutex_);
  if (const auto known = by_function_.find(&function); known != by_function_.end()) return known->second;
  const uint64_t end = by_offset_.empty() ? ElfBuilder::code_offset
                                          : by_offset_.rbegin()->first + by_offset_.rbegin()->second.place.size();
  if (by_offset_.size() >= max_functions ||
      end > max_script_offset - 2 * ScriptFunction::max_lines * PlacedFunction::bytes_per_line) {
    function = {.name = "[too many functions]"};
    if (const auto known = by_function_.find(&function); known != by_function_.end()) return known->second;
  }
  const Entry& entry = insert(std::move(function), end);
  return by_function_[&entry.function] = entry.place;
}

void ScriptImage::restore(ScriptFunction function, RuntimeAddress start) {
  fit_to_limits(function);
  const uint64_t offset = start - start_, end = offset + place_at(function, start).size();
  if (offset >= script_slot_size || end > script_slot_size) return;
  const std::unique_lock lock(mutex_);
  const auto next = by_offset_.lower_bound(offset);
  if (next != by_offset_.end() && next->first < end) return;
  if (next != by_offset_.begin() && std::prev(next)->second.symbol.covers(LinkAddress{offset})) return;
  insert(std::move(function), offset);
}

const ScriptImage::Entry* ScriptImage::entry_at(RuntimeAddress address) const {
  const uint64_t offset = address - start_;
  const std::shared_lock lock(mutex_);
  const auto next = by_offset_.upper_bound(offset);
  if (next == by_offset_.begin()) return nullptr;
  const Entry& entry = std::prev(next)->second;
  return entry.symbol.covers(LinkAddress{offset}) ? &entry : nullptr;
}

size_t ScriptImage::function_count() const {
  const std::shared_lock lock(mutex_);
  return by_offset_.size();
}

const Symbol* ScriptImage::symbol_at(LinkAddress address) const {
  const Entry* entry = entry_at(start_ + raw(address));
  return entry ? &entry->symbol : nullptr;
}

std::span<const Symbol> ScriptImage::symbols() const {
  const std::unique_lock lock(mutex_);
  if (symbols_.size() != by_offset_.size()) {
    symbols_.clear();
    for (const auto& [offset, entry] : by_offset_) symbols_.push_back(entry.symbol);
  }
  return symbols_;
}

std::vector<SourceFrame> ScriptImage::source_frames(LinkAddress address) const {
  const Entry* entry = entry_at(start_ + raw(address));
  if (!entry || entry->function.file.empty()) return {};
  const auto index = static_cast<uint32_t>((address - entry->symbol.start) / PlacedFunction::bytes_per_line);
  return {{entry->function.name, entry->function.file, index == 0 ? 0 : entry->place.first_line + index - 1}};
}

Bytes ScriptImage::to_elf() const {
  std::vector<const Entry*> entries;  // So that the recorder is not held up meanwhile.
  {
    const std::shared_lock lock(mutex_);
    for (const auto& [offset, entry] : by_offset_) {
      if (offset >= ElfBuilder::code_offset && offset <= max_script_offset) entries.push_back(&entry);
    }
  }
  std::vector<Symbol> symbols;
  LineRows rows;
  uint64_t size = 0;
  for (const Entry* entry : entries) {
    symbols.push_back(entry->symbol);
    const uint64_t offset = raw(entry->symbol.start) - ElfBuilder::code_offset;
    rows.add(offset, entry->function.file, 0);
    for (uint32_t index = 0; index < entry->place.line_count; ++index)
      rows.add(offset + (index + 1) * PlacedFunction::bytes_per_line, entry->function.file,
               entry->place.first_line + index);
    size = offset + entry->symbol.size;
  }
  ElfBuilder elf;
  const uint16_t code = elf.add_code(Bytes(size));
  elf.add_segment(PT_LOAD, PF_R | PF_X, code, code);
  elf.add_build_id(id_);
  elf.add_lines(rows, size);
  return elf.finish(symbols, host_cpu == UnwindCpu::arm64 ? EM_AARCH64 : EM_X86_64);
}

}  // namespace sonde::image
