#include "probe/code/function_body.h"

#include <algorithm>
#include <set>

namespace sonde::probe {

struct FunctionBody::Row {
  LinkAddress address{};
  SourceLine source;
  bool is_statement = false;
  bool ends_prologue = false;
};

namespace {

LinkAddress address_of_row(Dwarf_Lines* lines, size_t index) {
  Dwarf_Addr address = 0;
  dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
  return LinkAddress{address};
}

// 0 within the scope. Optimizers leave a function's statements just outside its ranges, so near misses count too.
uint64_t distance_to(const Scope& scope, LinkAddress address) {
  if (scope.contains(address) || scope.start == address) return 0;
  uint64_t nearest = UINT64_MAX;
  for (const AddressRange& range : scope.ranges) {
    nearest = std::min(nearest, 1 + (address < range.start ? range.start - address : address - range.end));
  }
  return nearest;
}

}  // namespace

bool Scope::contains(LinkAddress address) const {
  return std::ranges::any_of(ranges, [&](const AddressRange& range) { return range.contains(address); });
}

bool is_rejoined_part(DebugData& debug, Dwarf_Die inlined, Dwarf_Die caller) {
  return origin_of(inlined).addr == origin_of(caller).addr && debug.call_of(inlined) == debug.definition_of(inlined);
}

FunctionBody::FunctionBody(DebugData& debug, Dwarf_Die function) {
  add_scope(debug, function, 0, 0);
  const std::vector<Row> rows = read_rows(debug);
  check_definition(rows);
  for (size_t index = 0; index < scopes_.size(); ++index) {
    if (scopes_[index].function == index) functions_by_file_[scopes_[index].definition.file].push_back(index);
  }
  find_prologue_end(rows);
  find_lines(debug, rows);
}

void FunctionBody::add_scope(DebugData& debug, Dwarf_Die entry, size_t around, int depth) {
  const size_t index = scopes_.size();
  Scope scope{.entry = entry, .function = around, .caller = around, .ranges = ranges_of(entry)};
  if (tag_of(entry) != DW_TAG_lexical_block) {
    scope.function = index;
    scope.start = start_of(entry);
    scope.definition = debug.definition_of(entry);
  }
  scopes_.push_back(std::move(scope));
  if (depth >= deepest_entry) return;
  for_each_child(entry, [&](Dwarf_Die child) {
    const int tag = tag_of(child);
    if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
      add_scope(debug, child, scopes_[index].function, depth + 1);
  });
}

// In the order of the function's ranges, so from its entry on.
std::vector<FunctionBody::Row> FunctionBody::read_rows(DebugData& debug) const {
  std::vector<Row> rows;
  Dwarf_Die unit = unit_of(scopes_[0].entry);
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&unit, &lines, &count) != 0) return rows;
  for (const AddressRange& range : scopes_[0].ranges) {
    size_t index = 0;
    for (size_t end = count; index < end;) {
      const size_t middle = index + (end - index) / 2;
      if (address_of_row(lines, middle) < range.start) {
        index = middle + 1;
      } else {
        end = middle;
      }
    }
    for (; index < count && address_of_row(lines, index) < range.end; ++index) {
      Dwarf_Line* line = dwarf_onesrcline(lines, index);
      Row row{address_of_row(lines, index), {debug.source_name(unit, dwarf_linesrc(line, nullptr, nullptr))}};
      bool ends_sequence = false;
      dwarf_lineendsequence(line, &ends_sequence);
      dwarf_lineno(line, &row.source.line);
      dwarf_linecol(line, &row.source.column);
      dwarf_linebeginstatement(line, &row.is_statement);
      dwarf_lineprologueend(line, &row.ends_prologue);
      if (!ends_sequence && row.source.file) rows.push_back(row);
    }
  }
  return rows;
}

// An entry can point at a declaration in a header, but the line table cannot.
void FunctionBody::check_definition(const std::vector<Row>& rows) {
  SourceLine& definition = scopes_[0].definition;
  const auto is_in_file = [&](const Row& row) { return row.source.file == definition.file; };
  if (std::ranges::any_of(rows, is_in_file)) return;
  const auto own = std::ranges::find_if(
      rows, [&](const Row& row) { return row.source.line > 0 && innermost_function_at(row.address) == 0; });
  if (own != rows.end()) definition = own->source;
}

void FunctionBody::find_prologue_end(const std::vector<Row>& rows) {
  const auto is_later = [&](const Row& row) { return row.address > rows.front().address && row.is_statement; };
  auto found = std::ranges::find_if(rows, &Row::ends_prologue);
  if (found == rows.end()) {
    found = std::ranges::find_if(
        rows, [&](const Row& row) { return is_later(row) && row.source.line != rows.front().source.line; });
  }
  if (found == rows.end()) found = std::ranges::find_if(rows, is_later);
  if (found != rows.end()) prologue_end_ = found->address;
}

size_t FunctionBody::scope_of(Dwarf_Die entry) const {
  const auto found = std::ranges::find_if(scopes_, [&](const Scope& scope) { return scope.entry.addr == entry.addr; });
  return found == scopes_.end() ? 0 : found - scopes_.begin();
}

size_t FunctionBody::innermost_function_at(LinkAddress address) const {
  for (size_t index = scopes_.size() - 1; index > 0; --index) {
    if (scopes_[index].function == index && scopes_[index].contains(address)) return index;
  }
  return 0;
}

// The last function to be defined before the line, and of its copies the nearest. A lambda is defined within another
// function, so where there are such it must also be the one whose code is there.
size_t FunctionBody::owner_of(const Row& row, bool functions_nest) const {
  std::optional<std::tuple<bool, int, uint64_t, size_t>> best;
  if (const auto in_file = functions_by_file_.find(row.source.file); in_file != functions_by_file_.end()) {
    for (const size_t index : in_file->second) {
      const Scope& scope = scopes_[index];
      if (scope.definition.line > row.source.line) continue;
      const uint64_t distance = distance_to(scope, row.address);
      const std::tuple standing(!functions_nest || distance == 0, scope.definition.line, ~distance, index);
      if (!best || standing > *best) best = standing;
    }
  }
  return best ? std::get<3>(*best) : innermost_function_at(row.address);
}

void FunctionBody::find_lines(DebugData& debug, const std::vector<Row>& rows) {
  using Line = std::tuple<size_t, const SourceName*, int>;
  const bool functions_nest = !is_c_unit(unit_of(scopes_[0].entry));
  std::set<Line> with_code;
  std::map<Line, int> first_columns;
  std::map<size_t, SourceLine> latest_statements;
  std::optional<LinkAddress> latest_address;

  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = rows[index];
    if (row.source.line <= 0) continue;
    const size_t owner = owner_of(row, functions_nest);
    const Line line{owner, row.source.file, row.source.line};
    // A function's first row stands for its entry, which is offered as the line that it is defined on.
    const bool is_entry = index == 0 && owner == 0 && rows.size() > 1;
    if (!is_entry && (index + 1 == rows.size() || rows[index + 1].address != row.address)) with_code.insert(line);
    if (!row.is_statement) continue;
    if (std::exchange(latest_address, row.address) != row.address && !is_entry) with_code.insert(line);
    // A line has a row for each statement on it, and more for each copy that the optimizer made of those. Only the
    // copies of the first are wanted, and only where they do not just carry on from the row before.
    const SourceLine before = std::exchange(latest_statements[owner], row.source);
    const bool is_first = first_columns.try_emplace(line, row.source.column).first->second == row.source.column;
    if (is_first && !is_entry && (before.file != row.source.file || before.line != row.source.line)) {
      lines_.push_back({row.address, row.source, owner});
    }
  }
  // All the code of a line may be that of a function which it calls.
  for (size_t index = 1; index < scopes_.size(); ++index) {
    const Scope& scope = scopes_[index];
    if (scope.function != index || !scope.start) continue;
    const SourceLine call = debug.call_of(scope.entry);
    const Line line{scope.caller, call.file, call.line};
    with_code.insert(line);
    if (first_columns.emplace(line, call.column).second) lines_.push_back({*scope.start, call, scope.caller});
  }
  std::erase_if(lines_, [&](const LineStart& start) {
    const SourceLine& definition = scopes_[start.function].definition;
    const bool is_first_line = start.source.file == definition.file && start.source.line == definition.line;
    return is_first_line || !with_code.contains({start.function, start.source.file, start.source.line});
  });
  for (size_t index = 0; index < scopes_.size(); ++index) {
    const Scope& scope = scopes_[index];
    if (!scope.start || (index > 0 && is_rejoined_part(debug, scope.entry, scopes_[scope.caller].entry))) continue;
    lines_.push_back({*scope.start, scope.definition, index});
  }
}

}  // namespace sonde::probe
