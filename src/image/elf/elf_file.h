// An ELF file of any class, byte order and machine: its headers, and its bytes by section or by address.
// Safe across threads. Every span lies within the file, and lives as long as this object. Constants are <elf.h>'s.
#pragma once
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "base/build_id.h"
#include "base/lazy.h"
#include "base/result.h"
#include "image/file_bytes.h"

namespace sonde::image {

struct Section {
  std::string_view name;
  size_t index = 0;
  uint32_t type = 0;
  uint64_t flags = 0;
  LinkAddress address{};  // In a kernel module, from the start of its text once loaded.
  FileOffset offset{};
  uint64_t size = 0;  // In the file, so before any inflating.
  uint32_t link = 0;
  uint32_t info = 0;
  uint64_t alignment = 0;
  uint64_t entry_size = 0;

  bool contains(LinkAddress at) const { return at >= address && at - address < size; }
};

struct Segment {
  uint32_t type = 0;
  uint32_t flags = 0;
  FileOffset offset{};
  LinkAddress address{};
  uint64_t file_size = 0;
  uint64_t memory_size = 0;
};

class ElfFile {
 public:
  using Opened = Result<std::shared_ptr<const ElfFile>>;

  // A file that is compressed as a whole, as kernel modules are, is unpacked.
  // With `start`, it is the ELF file that begins there inside another, from whose beginning all offsets still count.
  static Opened open(const std::string& path, FileOffset start = {});
  static Opened from_descriptor(int fd, const std::string& path);  // The descriptor may be closed afterwards.
  static Opened from_memory(Bytes bytes, const std::string& name);

  const std::string& path() const { return path_; }
  const BuildId& build_id() const { return build_id_; }
  uint16_t machine() const { return machine_; }  // EM_*
  uint16_t type() const { return type_; }        // ET_*
  bool is_64_bit() const { return is_64_bit_; }
  ByteOrder byte_order() const { return byte_order_; }
  LinkAddress entry_point() const { return entry_point_; }

  std::span<const Section> sections() const { return sections_; }  // By index.
  std::span<const Segment> segments() const { return segments_; }
  bool has_section_headers() const { return has_section_headers_; }  // If not, see dynamic_sections.h.
  // Null if there is none. ".debug_x" also finds ".zdebug_x".
  const Section* section(std::string_view name) const;
  const Section* section_of_type(uint32_t type) const;

  // Inflated on first use if it is compressed. Empty if the section is absent, damaged or has no bytes in this file.
  ByteSpan contents(const Section& section) const;
  ByteSpan contents(std::string_view section_name) const;
  // From the address to the end of its PT_LOAD's bytes in the file. Empty outside every one.
  ByteSpan bytes_from(LinkAddress address) const;
  ByteSpan bytes() const { return file_.bytes(); }
  uint64_t modified() const { return file_.modified(); }
  const std::string& version() const { return file_.version(); }

  std::optional<LinkAddress> link_address(FileOffset offset) const;  // Empty outside every PT_LOAD.
  std::optional<FileOffset> file_offset(LinkAddress address) const;

  // Call after a pass over a large table, as mapped pages count towards our memory. Spans stay valid.
  void release_pages() const { file_.release_pages(); }

 private:
  ElfFile(FileBytes file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}
  static Opened parse(FileBytes file, const std::string& path, FileOffset start = {});
  Result<> read_headers(uint64_t start);
  ByteSpan slice(FileOffset offset, uint64_t size) const;
  Bytes inflate(const Section& section, ByteSpan stored) const;

  FileBytes file_;
  std::string path_;
  BuildId build_id_;
  uint16_t machine_ = 0;
  uint16_t type_ = 0;
  bool is_64_bit_ = true;
  bool has_section_headers_ = true;
  ByteOrder byte_order_ = ByteOrder::native;
  LinkAddress entry_point_{};
  std::vector<Section> sections_;
  std::vector<Segment> segments_;
  std::deque<Lazy<Bytes>> inflated_;  // By section index.
};

// Libraries are also loaded from inside other files: archives that store them whole on a page's boundary, and programs
// that they were appended to. Where the one starts that has code at `mapped`. 0 if that is the file itself, or none.
FileOffset find_embedded_elf(const std::string& path, FileOffset mapped);

// Empty if the file is not ELF or has none. Reads only the headers, and leaves the descriptor's position alone.
BuildId read_build_id(int fd);
// From bare notes, as /sys/kernel/notes holds them.
BuildId build_id_in_notes(ByteSpan notes);

}  // namespace sonde::image
