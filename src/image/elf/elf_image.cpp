#include "image/elf/elf_image.h"

#include <elf.h>

#include "image/dwarf/debug_info.h"
#include "image/dwarf/debug_sections.h"
#include "image/elf/elf_referents.h"
#include "image/elf/elf_symbols.h"
#include "image/unwind/elf_unwind_table.h"

namespace sonde::image {

ElfImage::ElfImage(std::shared_ptr<const ElfFile> file, std::unique_ptr<const DebugSource> source,
                   std::optional<uint64_t> shift)
    : file_(std::move(file)), source_(std::move(source)), shift_(shift) {}

ElfImage::~ElfImage() = default;

std::optional<LinkAddress> ElfImage::link_address(FileOffset offset) const {
  return shift_ ? LinkAddress{raw(offset) + *shift_} : file_->link_address(offset);
}

const Symbol* ElfImage::symbol_at(LinkAddress address) const { return symbol_table().find(address); }

std::span<const Symbol> ElfImage::symbols() const { return symbol_table().all(); }

AmbiguousLanguages ElfImage::languages() const { return symbol_table().languages; }

bool ElfImage::is_stripped() const { return !has_static_symbols(symbol_file()); }

ElfImage::File ElfImage::find_dwarf_file() const {
  const auto usable = [](const File& file) { return file && has_dwarf(*file); };
  File file = usable(file_) ? file_ : installed_debug_file();
  if (!usable(file)) file = downloaded_debug_file();
  return usable(file) ? file : nullptr;
}

DwarfFiles ElfImage::dwarf_files() const {
  const File file = find_dwarf_file();
  const std::optional<SupplementLink> link = file ? supplement_link(*file) : std::nullopt;
  return {file, link ? source_->supplement(*file, *link) : nullptr};
}

std::vector<SourceFrame> ElfImage::source_frames(LinkAddress address) const {
  const auto& info = debug_info_.get([this]() -> std::unique_ptr<const DebugInfo> {
    const File file = find_dwarf_file();
    return file ? std::make_unique<DebugInfo>(file, *source_) : nullptr;
  });
  if (std::vector<SourceFrame> frames = info ? info->frames_at(address) : std::vector<SourceFrame>(); !frames.empty())
    return frames;
  return go_table_
      .get([this] {
        GoTable table = find_go_table(*file_);
        add_go_inlines(*file_, table);
        return table;
      })
      .frames_at(address);
}

std::optional<CodeRange> ElfImage::unnamed_function_at(LinkAddress address) const {
  const UnwindTable* table = unwind_table();
  return table ? table->function_at(address) : std::nullopt;
}

const UnwindTable* ElfImage::unwind_table() const {
  // Never a download, as the recorder unwinds while samples arrive.
  const auto debug_file = [this] { return installed_debug_file().get(); };
  return unwind_table_.get([&] { return make_unwind_table(*file_, debug_file); }).get();
}

Result<Code> ElfImage::code(CodeRange range) const {
  ByteSpan bytes = file_->bytes_from(range.start);
  for (const Section& section : file_->sections()) {
    if (!(section.flags & SHF_EXECINSTR) || !section.contains(range.start)) continue;
    const ByteSpan contents = file_->contents(section);
    bytes = contents.subspan(std::min<uint64_t>(contents.size(), range.start - section.address));
  }
  bytes = bytes.first(std::min<uint64_t>(bytes.size(), range.size));
  if (bytes.empty()) {
    return fail({}, path() + " is cut short, or holds only debug info", "use the file that ran, or a whole copy of it");
  }
  return Code{file_->machine(), raw(range.start), {bytes.begin(), bytes.end()}};
}

std::optional<Referent> ElfImage::referent(CodeRange instruction, std::optional<uint64_t> operand) const {
  const bool is_module = file_->type() == ET_REL;
  if (auto named = is_module ? std::nullopt : Image::referent(instruction, operand)) return named;
  if (!is_module && !operand) return std::nullopt;
  auto found = relocated_places().find(is_module ? instruction : CodeRange{LinkAddress{*operand}, 1});
  if (!found) return is_module ? Image::referent(instruction, operand) : std::nullopt;
  if (found->address) found = Image::referent(instruction, raw(*found->address)).value_or(*found);
  found->is_through_slot = !is_module;
  return found;
}

const RelocatedPlaces& ElfImage::relocated_places() const {
  return *relocated_places_.get([this] { return std::make_unique<RelocatedPlaces>(*file_); });
}

const ElfImage::File& ElfImage::installed_debug_file() const {
  return installed_debug_file_.get([this] { return source_->installed_debug_file(*file_); });
}

const ElfImage::File& ElfImage::downloaded_debug_file() const {
  return downloaded_debug_file_.get([this] { return source_->downloaded_debug_file(*file_); });
}

ElfImage::File ElfImage::find_symbol_file() const {
  const auto usable = [](const File& file) { return file && has_static_symbols(*file); };
  // A file that has lost its DWARF may have lost its local symbols too.
  if (has_dwarf(*file_) && usable(file_)) return file_;
  if (usable(installed_debug_file())) return installed_debug_file();
  if (usable(file_)) return file_;
  if (const ByteSpan mini = file_->contents(".gnu_debugdata"); !mini.empty()) {
    const auto unpacked = ElfFile::from_memory({mini.begin(), mini.end()}, "the MiniDebugInfo of " + path());
    if (unpacked) return *unpacked;
    source_->warn(unpacked.error());
  }
  return usable(downloaded_debug_file()) ? downloaded_debug_file() : file_;
}

const ElfFile& ElfImage::symbol_file() const {
  return *symbol_file_.get([this] { return find_symbol_file(); });
}

const SymbolTable& ElfImage::symbol_table() const {
  return *symbol_table_.get([this] { return std::make_unique<SymbolTable>(find_symbol_table()); });
}

SymbolTable ElfImage::find_symbol_table() const {
  constexpr uint64_t worth_keeping = 128 << 10;
  const ElfFile& full = symbol_file();
  const Section* listed = full.section_of_type(has_static_symbols(full) ? SHT_SYMTAB : SHT_DYNSYM);
  if (listed && listed->size >= worth_keeping) symbol_index_ = source_->index("symbols", *file_, full);
  if (const ByteSpan kept = symbol_index_ ? symbol_index_->find(0) : ByteSpan(); !kept.empty())
    return SymbolTable::unpack(kept, full.bytes());
  SymbolTable table = load_elf_symbols(*file_, full);
  if (symbol_index_) symbol_index_->keep(0, table.pack(full.bytes()));
  return table;
}

}  // namespace sonde::image
