#include "probe/listings.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "probe/arguments.h"
#include "probe/sites.h"

namespace sonde::probe {
namespace {

// Enough to show every line of a function that is inlined thousands of times.
constexpr size_t max_listed_copies = 64;

std::string printable_source(std::string_view line) {
  std::string text;
  for (size_t tab = 0; (tab = line.find('\t')) != std::string_view::npos; line.remove_prefix(tab + 1)) {
    text.append(printable(line.substr(0, tab))).push_back('\t');
  }
  return text + printable(line);
}

Result<std::vector<ProbeableLines>> definitions_to_list(Workspace& workspace, FoundFunction& found,
                                                        const ProbePoint& place) {
  const std::string what = fmt::format("cannot list '{}'", place.text);
  DebugData& debug = *SONDE_TRY(found.target->debug_for(what));
  std::vector<FunctionCopy>& copies = found.copies;
  // A part that was split off has only some of the lines, and the rest may be inlined elsewhere.
  const auto is_whole = [](const FunctionCopy& copy) {
    return !copy.symbol || copy.symbol->name.find(".part.") == std::string::npos;
  };
  if (std::ranges::none_of(copies, is_whole))
    copies = SONDE_TRY(find_function(*found.target, place, Reach::every_copy));
  std::vector<ProbeableLines> all =
      lines_of_function(debug, std::span(copies).first(std::min(copies.size(), max_listed_copies)));
  if (all.empty())
    return fail(what, "the debug info has no lines for it, as happens with assembly code",
                "its entry and offsets can still be probed");
  for (const ProbeableLines& other : std::span(all).subspan(1)) {
    workspace.notes().note(
        fmt::format("there is also {}@{}", other.sites.begin()->second.front().function, other.file->shown));
  }
  return all;
}

}  // namespace

Result<> list_lines(Workspace& workspace, const TargetName& name, const LineRange& range, Output& out) {
  const ProbePoint& place = range.place;
  const bool is_function = !place.function.empty();
  FoundFunction found = is_function ? SONDE_TRY(find_function_or_module(workspace, name, place, Reach::any_copy))
                                    : FoundFunction{SONDE_TRY(workspace.open(name))};
  const auto all =
      SONDE_TRY(is_function ? definitions_to_list(workspace, found, place) : lines_of_file(*found.target, place.file));
  const ProbeableLines& lines = all.front();
  const store::SourceFile& source = *SONDE_TRY(workspace.source(*found.target, *lines.file));

  const int end = is_function ? last_line_of_function(source, lines.base) : static_cast<int>(source.line_count());
  const int first = std::max(1, lines.base + place.line.value_or(0));
  if (first > end) {
    const std::string what = fmt::format("cannot list '{}'", place.text);
    if (lines.base > end)
      return fail(what, source.path() + " is too short to be the file that was compiled",
                  "give the right sources with -s");
    return fail(what, fmt::format("the {} ends at line {}", is_function ? "function" : "file", end - lines.base));
  }
  const std::string function =
      NamePattern(place.function).is_glob() ? lines.sites.begin()->second.front().function : place.function;
  out.line(
      printable(fmt::format("<{}{}{}:{}>", function, is_function ? "@" : "", source.path(), place.line.value_or(0))));
  for (int number = first; number <= std::min(end, range.last ? lines.base + *range.last : end); ++number) {
    out.print("{:>7}  {}\n", lines.sites.contains(number) ? std::to_string(number - lines.base) : "",
              printable_source(source.line(number)));
  }
  return {};
}

Result<> list_variables(Workspace& workspace, const TargetName& name, const ProbePoint& place, const Filter& filter,
                        VariableListing style, Output& out) {
  const std::string what = fmt::format("cannot list the variables at {}", place.text);
  if (!place.marker.empty()) return fail(what, "a marker brings its own arguments", "-D shows them");
  FoundSites found = SONDE_TRY(find_sites(workspace, name, place));
  Target& target = *found.target;
  ArgumentReader reader(workspace, target);
  std::string text;
  for (Site& site : found.sites) {
    skip_prologue(site);
    auto variables = reader.variables_at(site);
    if (!variables) return fail(what, variables.error().why, variables.error().remedy);
    if (place.is_return) variables->clear();
    if (style.with_globals) std::ranges::move(unit_variables(target, site), std::back_inserter(*variables));
    std::set<std::string> rows;
    for (const Variable& variable : *variables) {
      if (!passes(filter, variable.name)) continue;
      const bool is_readable = fetch_variable(target, site, variable, {.root = variable.name}).has_value();
      const std::string ranges = style.with_ranges ? describe_ranges(variable, site) : "";
      if (!is_readable && ranges.empty()) continue;
      const std::string row = printable(variable.type().name) + "\t" + printable(variable.name);
      rows.insert(!style.with_ranges ? row
                                     : fmt::format("[{}]\t{}{}", is_readable ? "VAL" : "INV", row,
                                                   ranges.empty() ? "" : fmt::format("\t@<{}>", printable(ranges))));
    }
    if (rows.empty()) rows.emplace("(No matched variables)");
    text += fmt::format("\t@<{}>\n\t\t{}\n", printable(target.describe(site.address)), fmt::join(rows, "\n\t\t"));
  }
  out.print("Available variables at {}\n{}", printable(place.text), text);
  return {};
}

Result<> list_functions(Workspace& workspace, const TargetName& name, const Filter& filter, bool demangle,
                        Output& out) {
  const Target& target = *SONDE_TRY(workspace.open(name));
  std::vector<std::string> names;
  bool has_functions = false;
  for (const TargetSymbol& symbol : target.symbols()) {
    if (!symbol.is_function) continue;
    has_functions = true;
    std::string shown = demangle && is_mangled(symbol.name) ? FunctionName::of_symbol(symbol.name).qualified
                                                            : std::string(symbol.name.substr(0, symbol.name.find('@')));
    if (passes(filter, shown)) names.push_back(std::move(shown));
  }
  if (!has_functions)
    return fail("cannot list the functions of " + target.label(), "it is stripped",
                "install its debug package, or set DEBUGINFOD_URLS");
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (const std::string& each : names) out.line(printable(each));
  return {};
}

}  // namespace sonde::probe
