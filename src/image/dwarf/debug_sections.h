// The DWARF sections that are needed, inflated and relocated once for all threads.
#pragma once
#include "image/debug_source.h"

namespace sonde::image {

class DebugSections {
 public:
  struct Entry {
    std::string_view name;
    ByteSpan bytes;
  };

  enum class Extent { lines_and_inlines, everything };  // Everything is also what says where variables are.

  explicit DebugSections(std::shared_ptr<const ElfFile> file, Extent extent = Extent::lines_and_inlines);

  const ElfFile& file() const { return *file_; }
  std::span<const Entry> entries() const { return entries_; }
  ByteSpan bytes_of(std::string_view name) const;  // Empty if there is no such section.

 private:
  ByteSpan relocated(const Section& section);

  std::shared_ptr<const ElfFile> file_;
  std::vector<Entry> entries_;
  std::vector<Bytes> copies_;
};

bool has_dwarf(const ElfFile& file);

std::optional<SupplementLink> supplement_link(const ElfFile& debug_file);
bool is_supplement(const ElfFile& file, const SupplementLink& link);

}  // namespace sonde::image
