// One body of code: an ELF file, the kernel or a module as kallsyms lists it, or generated code.
// Its identity and kind are fixed at construction. Its tables load once, on demand, safely across threads, and what
// they return lives as long as the image.
#pragma once
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/build_id.h"
#include "base/result.h"
#include "image/demangle.h"

namespace sonde::image {

struct Symbol {
  LinkAddress start{};
  uint64_t size = 0;
  std::string_view name;  // As stored, so mangled.
  char binding = 'g';     // Global, local or weak.

  bool covers(LinkAddress address) const { return address >= start && address - start < size; }
};

struct CodeRange {
  LinkAddress start{};
  uint64_t size = 0;
};

// One function that is active at an instruction, and where in the source that function has got to.
struct SourceFrame {
  std::string_view function;  // As stored, and empty if the debug info gives no name.
  std::string_view file;      // The whole path, or empty.
  uint32_t line = 0;
};

// A copy of some instructions.
struct Code {
  uint16_t machine = 0;  // EM_*
  uint64_t origin = 0;   // What their relative operands count from: the link address, or where generated code ran.
  Bytes bytes;
};

// What an instruction calls, jumps to or loads.
struct Referent {
  std::string_view name;  // As stored. Empty if only the address is known.
  uint64_t offset = 0;
  std::optional<LinkAddress> address;  // Empty if it lies in another image.
  bool is_through_slot = false;        // The instruction names a slot of the GOT, which holds this.
};

// Where the paths in a program's debug info lead.
struct SourceRoot {
  std::string container;    // The root folder of its container, while that runs.
  bool is_foreign = false;  // It is a container's alone, so this machine's files of those names are others.
};

class ElfFile;
class UnwindTable;

struct DwarfFiles {
  std::shared_ptr<const ElfFile> debug;       // Null if there is none.
  std::shared_ptr<const ElfFile> supplement;  // What dwz has moved out of it.
};

class Image {
 public:
  virtual ~Image() = default;

  virtual const std::string& path() const = 0;  // Where it was read from.
  virtual const BuildId& build_id() const = 0;

  // Empty outside the code. For the kernel and for generated code, the "offset" is the address at run time; for a
  // module it counts from the start of its text.
  virtual std::optional<LinkAddress> link_address(FileOffset offset) const = 0;

  // Of several names for one address, the one that perf prefers. Null if there is none.
  virtual const Symbol* symbol_at(LinkAddress address) const = 0;
  virtual std::span<const Symbol> symbols() const = 0;  // By address.
  virtual AmbiguousLanguages languages() const { return {}; }
  // True if it has at most the symbols that dynamic linking needs.
  virtual bool is_stripped() const { return false; }
  // The bounds of a function that has no symbol, from its unwind entry.
  virtual std::optional<CodeRange> unnamed_function_at(LinkAddress) const { return std::nullopt; }

  // The innermost inlined function first, and the real one last. Empty without debug info.
  virtual std::vector<SourceFrame> source_frames(LinkAddress) const { return {}; }

  virtual DwarfFiles dwarf_files() const { return {}; }
  virtual SourceRoot source_root() const { return {}; }

  virtual const UnwindTable* unwind_table() const { return nullptr; }

  // Shorter than the range if the code ends within it, but never empty. An error needs only its `why` and `remedy`.
  virtual Result<Code> code(CodeRange range) const;
  // `operand` is the address that the instruction spells out, if any, counted as Code::origin is.
  virtual std::optional<Referent> referent(CodeRange instruction, std::optional<uint64_t> operand) const;
  // The text of the innermost source line, for an image that carries its own source.
  virtual std::string_view source_text(LinkAddress) const { return {}; }
};

}  // namespace sonde::image
