// The code of an ELF file, with whatever debug files belong to it.
#pragma once
#include "image/debug_source.h"
#include "image/go/go_table.h"
#include "image/image.h"

namespace sonde::image {

class DebugInfo;
class RelocatedPlaces;
class SymbolTable;

class ElfImage : public Image {
 public:
  // With `shift`, for the kernel and its modules, an offset plus that is an address. Else it is a place in the file.
  ElfImage(std::shared_ptr<const ElfFile> file, std::unique_ptr<const DebugSource> source,
           std::optional<uint64_t> shift = std::nullopt);
  ~ElfImage() override;

  const ElfFile& file() const { return *file_; }

  const std::string& path() const override { return file_->path(); }
  const BuildId& build_id() const override { return file_->build_id(); }
  std::optional<LinkAddress> link_address(FileOffset offset) const override;
  const Symbol* symbol_at(LinkAddress address) const override;
  std::span<const Symbol> symbols() const override;
  AmbiguousLanguages languages() const override;
  bool is_stripped() const override;
  std::optional<CodeRange> unnamed_function_at(LinkAddress address) const override;
  std::vector<SourceFrame> source_frames(LinkAddress address) const override;
  DwarfFiles dwarf_files() const override;
  SourceRoot source_root() const override { return source_->source_root(*file_); }
  const UnwindTable* unwind_table() const override;
  Result<Code> code(CodeRange range) const override;
  std::optional<Referent> referent(CodeRange instruction, std::optional<uint64_t> operand) const override;

 private:
  using File = DebugSource::File;

  const File& installed_debug_file() const;
  const File& downloaded_debug_file() const;
  File find_dwarf_file() const;
  File find_symbol_file() const;
  const ElfFile& symbol_file() const;
  const SymbolTable& symbol_table() const;
  SymbolTable find_symbol_table() const;
  const RelocatedPlaces& relocated_places() const;

  File file_;
  std::unique_ptr<const DebugSource> source_;
  std::optional<uint64_t> shift_;
  Lazy<File> installed_debug_file_;
  Lazy<File> downloaded_debug_file_;
  Lazy<File> symbol_file_;
  mutable std::unique_ptr<const Index> symbol_index_;  // Made with the next, whose names it may hold.
  Lazy<std::unique_ptr<const SymbolTable>> symbol_table_;
  Lazy<std::unique_ptr<const DebugInfo>> debug_info_;
  Lazy<GoTable> go_table_;
  Lazy<std::unique_ptr<const UnwindTable>> unwind_table_;
  Lazy<std::unique_ptr<const RelocatedPlaces>> relocated_places_;
};

}  // namespace sonde::image
