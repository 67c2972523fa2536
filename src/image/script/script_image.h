// The functions of one language's scripts, as if they were a library. Each line of each function has a made-up address,
// which stands in callchains like any other. Processes that run the same function share its addresses.
#pragma once
#include <map>
#include <shared_mutex>

#include "image/image.h"

namespace sonde::image {

// No process has anything here. Each language has one slot of this range.
constexpr uint64_t first_script_address = 0x7000'0000'0000'0000;
constexpr uint64_t script_slot_size = 1 << 30;
constexpr size_t script_slot_count = 16;

constexpr bool is_script_address(uint64_t address) {
  return address - first_script_address < script_slot_count * script_slot_size;
}
constexpr size_t script_slot_of(uint64_t address) { return (address - first_script_address) / script_slot_size; }
constexpr uint64_t start_of_script_slot(size_t slot) { return first_script_address + slot * script_slot_size; }

struct ScriptFunction {
  static constexpr size_t max_text = 2048;  // Of the name and of the file. Longer ones are cut.
  static constexpr uint32_t max_lines = 1 << 18;

  std::string name;
  std::string file;         // Empty if it has none.
  uint32_t first_line = 0;  // Both 0 if it has no lines.
  uint32_t last_line = 0;

  auto operator<=>(const ScriptFunction&) const = default;
};

// Where a function has been placed. A line has two addresses, as a caller's is looked up one byte earlier. Before the
// first line come two for a place in the function that is not known.
struct PlacedFunction {
  static constexpr uint64_t bytes_per_line = 2;

  uint64_t start = 0;
  uint32_t first_line = 0;
  uint32_t line_count = 0;

  uint64_t size() const { return (line_count + 1ULL) * bytes_per_line; }
  RuntimeAddress address_of_line(uint32_t line) const {
    const uint32_t index = line - first_line;
    return RuntimeAddress{start + (index < line_count ? index + 1 : 0) * bytes_per_line + 1};
  }
  RuntimeAddress address_without_line() const { return RuntimeAddress{start + 1}; }
};

// Unlike other images it grows, which is safe across threads.
class ScriptImage : public Image {
 public:
  // Past this, functions all go by one name that says so.
  static constexpr size_t max_functions = 1 << 19;

  struct Entry {
    ScriptFunction function;
    PlacedFunction place;
    Symbol symbol;
  };

  ScriptImage(std::string_view language, size_t slot, const BuildId& id);

  // For the recorder. Equal functions get the same place.
  PlacedFunction add(ScriptFunction function);
  // For a frame whose function could not be read any more.
  RuntimeAddress unreadable_function() { return add({.name = "[unreadable]"}).address_without_line(); }
  // For a reader. Does nothing if that place is taken, or is not in the slot.
  void restore(ScriptFunction function, RuntimeAddress start);

  const Entry* entry_at(RuntimeAddress address) const;  // Null if there is none.
  size_t function_count() const;
  const std::string& language() const { return language_; }
  RuntimeAddress start() const { return start_; }

  const std::string& path() const override { return path_; }
  const BuildId& build_id() const override { return id_; }
  std::optional<LinkAddress> link_address(FileOffset offset) const override { return LinkAddress{raw(offset)}; }
  const Symbol* symbol_at(LinkAddress address) const override;
  std::span<const Symbol> symbols() const override;  // Until it next grows.
  std::vector<SourceFrame> source_frames(LinkAddress address) const override;

  // The same as an ELF file, for tools that know nothing of scripts. Its code is zeros.
  Bytes to_elf() const;

 private:
  struct ByFunction {
    bool operator()(const ScriptFunction* a, const ScriptFunction* b) const { return *a < *b; }
  };

  const Entry& insert(ScriptFunction function, uint64_t offset);

  std::string language_;
  std::string path_;
  RuntimeAddress start_;
  BuildId id_;
  mutable std::shared_mutex mutex_;
  std::map<uint64_t, Entry> by_offset_;
  std::map<const ScriptFunction*, PlacedFunction, ByFunction> by_function_;
  mutable std::vector<Symbol> symbols_;
};

// "/[python]". perf looks for a file, and so in the build-id cache, only if the name starts with a slash.
std::string script_image_path(std::string_view language);

}  // namespace sonde::image
