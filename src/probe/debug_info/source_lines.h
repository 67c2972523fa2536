// The lines of a function or a file on which a probe can be put.
#pragma once
#include "probe/debug_info/function_search.h"
#include "store/source_files.h"

namespace sonde::probe {

// An address for a probe.
struct Site {
  LinkAddress address{};
  std::string function;   // The one that it is meant to be in, qualified. Empty if that is not known.
  bool is_entry = false;  // Of a function that is called, not inlined.
  std::shared_ptr<const FunctionBody> body;  // Null without debug info.
  size_t scope = 0;                          // That function's, in the body.
};

struct ProbeableLines {
  const SourceName* file = nullptr;
  int base = 0;                            // What line numbers count from: the function's first line, or 0 in a file.
  std::map<int, std::vector<Site>> sites;  // By line of the file.
};

class Bodies {
 public:
  std::shared_ptr<const FunctionBody> of(DebugData& debug, Dwarf_Die function);

 private:
  std::map<const void*, std::shared_ptr<const FunctionBody>> known_;
};

// Each has one for every definition or file that it finds, in the order found.
std::vector<ProbeableLines> lines_of_function(DebugData& debug, std::span<const FunctionCopy> copies);
Result<std::vector<ProbeableLines>> lines_of_file(Target& target, const std::string& typed);

// By its braces, as the line table does not show it.
int last_line_of_function(const store::SourceFile& file, int first_line);

}  // namespace sonde::probe
