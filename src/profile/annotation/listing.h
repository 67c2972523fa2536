// One function's instructions, with its source lines and inlined calls between them. It knows no samples and no view.
#pragma once
#include <string>
#include <vector>

#include "image/disassembler.h"
#include "resolve/frame_table.h"
#include "resolve/machine.h"
#include "store/source_files.h"

namespace sonde::profile {

// All of its text is printable, and has no tabs.
struct ListingLine {
  enum class Kind {
    instruction,
    source,
    inline_mark,  // The code that follows belongs to another inlined call, or to the function itself again.
  };
  static constexpr uint32_t none = UINT32_MAX;

  Kind kind = Kind::instruction;
  // Source: the line. A mark: "inlined f(int), called at a.cc:12" or "back in main". An instruction: as objdump prints
  // it, "jne    1156 <main+0x16>".
  std::string text;
  std::string_view file;     // Of an instruction too. The whole path, or empty; not printable yet.
  uint32_t line_number = 0;  // 0 if unknown.
  uint32_t depth = 0;        // How many inlined calls it is in.

  // The rest is only for instructions.
  uint64_t offset = 0;  // From the start of the function.
  Bytes bytes;
  std::string short_text;  // As perf's browser has it: "jne    16" for a jump within the function, "call   puts@plt".
  uint32_t mnemonic_size = 0;  // Both texts start with it.
  image::Flow flow = image::Flow::next;
  uint32_t jump_line = none;  // The index of the line that it jumps to.
  bool is_jump_target = false;
  const resolve::Function* callee = nullptr;  // The other function that it calls or jumps to, if that is known.
};

struct Listing {
  const resolve::Function* function = nullptr;
  uint64_t address = 0;            // To show for offset 0.
  std::vector<ListingLine> lines;  // Instructions are in the order of their addresses, and there is at least one.
  std::vector<Error> warnings;     // Source files that are missing or newer than the binary, for the view to tell.
  bool is_script = false;  // Then each "instruction" is a line of source. The first is for samples that have none.
};

struct ListingSources {
  resolve::FrameTable& frames;
  const resolve::Machine& machine;            // Only read, so no batch may be applied meanwhile.
  const store::SourceFiles* files = nullptr;  // If null, there are only instructions.
  image::Syntax syntax = image::Syntax::att;
  bool demangle = true;
};

// For an inlined function, that of the real one which holds it. An error is whole: what, why and the remedy.
Result<Listing> make_listing(const resolve::Function& function, const ListingSources& sources);

std::string without_tabs(std::string_view line);  // And printable.

// Its name, or for stripped code its offset in the file: "0x0000000000001140".
std::string listed_name(const resolve::Function& function);

}  // namespace sonde::profile
