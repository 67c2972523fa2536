// The entries of a .eh_frame or .debug_frame section, found by address.
#pragma once
#include <vector>

#include "base/byte_reader.h"
#include "base/lazy.h"
#include "image/unwind/placed_bytes.h"

namespace sonde::image {

// What a group of entries shares (DWARF's CIE).
struct CommonFrameEntry {
  uint64_t code_alignment = 0;
  uint64_t data_alignment = 0;
  uint64_t return_register = 0;
  uint8_t address_encoding = 0;
  bool has_augmentation_data = false;
  bool is_signal_frame = false;
  ByteSpan instructions;
};

// One function's entry (DWARF's FDE).
struct FrameEntry {
  CommonFrameEntry common;
  LinkAddress start{};
  uint64_t size = 0;
  ByteSpan instructions;

  bool covers(LinkAddress address) const { return address - start < size; }
};

class FrameSection {
 public:
  enum class Format : bool { eh_frame, debug_frame };

  // `header` is .eh_frame_hdr. If it is empty or has no table, the section is indexed on first use.
  FrameSection(Format format, unsigned word_size, LinkedBytes section, LinkedBytes header = {});

  // Where a .eh_frame_hdr says that its .eh_frame starts.
  static std::optional<LinkAddress> section_named_by(LinkedBytes header);

  // The last entry that starts at or before the address, which it need not cover.
  std::optional<FrameEntry> entry_near(LinkAddress address) const;

  // Reads an address from a part of this section.
  LinkAddress read_address(ByteReader& reader, const CommonFrameEntry& common) const;

 private:
  struct Indexed {
    LinkAddress start;
    uint64_t offset;
  };
  struct RawEntry {
    std::optional<uint64_t> common_offset;  // Empty in a common entry.
    ByteSpan body;
    uint64_t end = 0;
  };

  std::optional<RawEntry> raw_entry_at(uint64_t offset) const;
  std::optional<CommonFrameEntry> common_entry_at(uint64_t offset) const;
  std::optional<FrameEntry> entry_at(uint64_t offset) const;
  std::optional<uint64_t> search_header(LinkAddress address) const;
  std::optional<uint64_t> search_index(LinkAddress address) const;
  std::vector<Indexed> make_index() const;

  Format format_;
  unsigned word_size_;
  LinkedBytes section_;
  LinkedBytes header_;
  ByteSpan header_table_;
  Lazy<std::vector<Indexed>> index_;
};

}  // namespace sonde::image
