// One function as it was compiled: the blocks and inlined functions within it, and where each line's code starts.
#pragma once
#include "probe/debug_info/debug_data.h"

namespace sonde::probe {

struct Scope {
  Dwarf_Die entry;
  size_t function = 0;  // The scope of the function that it is part of: itself, unless it is a block.
  size_t caller = 0;    // The function around that one.
  std::vector<AddressRange> ranges;
  std::optional<LinkAddress> start;  // These two are only for functions.
  SourceLine definition;

  bool contains(LinkAddress address) const;
};

// A place for a probe on a line, which is hit once each time that the line is reached.
struct LineStart {
  LinkAddress address{};
  SourceLine source;
  size_t function = 0;  // The scope that the line belongs to.
};

class FunctionBody {
 public:
  FunctionBody(DebugData& debug, Dwarf_Die function);

  // Each comes after the one around it, so the first is the function itself.
  const std::vector<Scope>& scopes() const { return scopes_; }
  const std::vector<LineStart>& lines() const { return lines_; }

  size_t scope_of(Dwarf_Die entry) const;
  size_t innermost_function_at(LinkAddress address) const;
  // The first address after the code that sets up the frame, if the line table shows one.
  std::optional<LinkAddress> prologue_end() const { return prologue_end_; }

 private:
  struct Row;

  void add_scope(DebugData& debug, Dwarf_Die entry, size_t around, int depth);
  std::vector<Row> read_rows(DebugData& debug) const;
  void check_definition(const std::vector<Row>& rows);
  void find_prologue_end(const std::vector<Row>& rows);
  size_t owner_of(const Row& row, bool functions_nest) const;
  void find_lines(DebugData& debug, const std::vector<Row>& rows);

  std::vector<Scope> scopes_;
  std::map<const SourceName*, std::vector<size_t>> functions_by_file_;
  std::vector<LineStart> lines_;
  std::optional<LinkAddress> prologue_end_;
};

// True for a part of a function that the compiler split off and then inlined into that same function again.
bool is_rejoined_part(DebugData& debug, Dwarf_Die inlined, Dwarf_Die caller);

}  // namespace sonde::probe
