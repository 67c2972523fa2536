#include "probe/debug_info/source_lines.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace sonde::probe {
namespace {

void add_line(std::vector<ProbeableLines>& all, int base, const std::shared_ptr<const FunctionBody>& body,
              const LineStart& start, std::string function) {
  auto lines = std::ranges::find_if(
      all, [&](const ProbeableLines& each) { return each.file == start.source.file && each.base == base; });
  if (lines == all.end()) lines = all.insert(all.end(), {start.source.file, base});
  const bool is_entry = start.function == 0 && start.address == body->scopes()[0].start;
  lines->sites[start.source.line].push_back({start.address, std::move(function), is_entry, body, start.function});
}

// Removes comments, strings and characters from the lines of a file in C, C++, Rust or Go.
class CodeFilter {
 public:
  std::string code_of(std::string_view line) {
    std::string code;
    while (!line.empty()) {
      size_t size = 1;
      if (in_comment_) {
        in_comment_ = !line.starts_with("*/");
        size = in_comment_ ? 1 : 2;
      } else if (line.starts_with("//")) {
        break;
      } else if (line.starts_with("/*")) {
        in_comment_ = true;
        size = 2;
      } else if (line.front() == '"' || is_character(line)) {
        while (size < line.size() && line[size] != line.front()) size += line[size] == '\\' ? 2 : 1;
        ++size;
      } else {
        code += line.front();
      }
      line.remove_prefix(std::min(size, line.size()));
    }
    return code;
  }

 private:
  // Not a lifetime or a digit separator.
  static bool is_character(std::string_view text) {
    return text.starts_with("'\\") || (text.size() > 2 && text[0] == '\'' && text[2] == '\'');
  }

  bool in_comment_ = false;
};

}  // namespace

std::shared_ptr<const FunctionBody> Bodies::of(DebugData& debug, Dwarf_Die function) {
  auto& body = known_[function.addr];
  if (!body) body = std::make_shared<FunctionBody>(debug, function);
  return body;
}

std::vector<ProbeableLines> lines_of_function(DebugData& debug, std::span<const FunctionCopy> copies) {
  std::vector<ProbeableLines> all;
  Bodies bodies;
  std::set<std::pair<const void*, const void*>> done;
  for (const FunctionCopy& copy : copies) {
    if (!copy.entry) continue;
    // By origin, so as to include parts that were split off and inlined again.
    const void* origin = origin_of(*copy.entry).addr;
    if (!done.emplace(copy.host->addr, origin).second) continue;
    const auto body = bodies.of(debug, *copy.host);
    const SourceLine definition = body->scopes()[body->scope_of(*copy.entry)].definition;
    for (const LineStart& start : body->lines()) {
      if (!definition.file || start.source.file != definition.file || start.source.line < definition.line) continue;
      if (origin_of(body->scopes()[start.function].entry).addr == origin)
        add_line(all, definition.line, body, start, copy.name.qualified);
    }
  }
  return all;
}

Result<std::vector<ProbeableLines>> lines_of_file(Target& target, const std::string& typed) {
  DebugData& debug = *SONDE_TRY(target.debug_for("cannot find the lines of " + typed));
  std::vector<ProbeableLines> all;
  std::map<const SourceName*, bool> is_wanted;
  for (const Dwarf_Die unit : debug.units_with_file(typed)) {
    for (const Dwarf_Die function : debug.functions_in(unit)) {
      const auto body = std::make_shared<const FunctionBody>(debug, function);
      for (const LineStart& start : body->lines()) {
        const auto [wanted, is_new] = is_wanted.try_emplace(start.source.file);
        if (is_new) wanted->second = start.source.file && start.source.file->is_named_by(typed);
        if (wanted->second) add_line(all, 0, body, start, {});
      }
    }
  }
  if (all.empty())
    return fail(fmt::format("cannot find the file {} in {}", typed, target.label()), "no code was compiled from it");
  if (all.size() == 1) return all;
  std::vector<std::string> paths;
  for (const ProbeableLines& lines : all) {
    if (paths.size() < 20)
      paths.push_back(lines.file->shown.find('/') == std::string::npos ? lines.file->path : lines.file->shown);
  }
  return fail(fmt::format("'{}' is ambiguous", typed), fmt::format("it could be {}", fmt::join(paths, ", ")),
              "give more of its path");
}

int last_line_of_function(const store::SourceFile& file, int first_line) {
  CodeFilter filter;
  const bool is_indented = !file.line(first_line).empty() && is_space(file.line(first_line).front());
  int braces = 0;
  int parentheses = 0;
  std::vector<int> braces_at_conditions;
  for (int number = first_line; number <= static_cast<int>(file.line_count()); ++number) {
    const std::string code = filter.code_of(file.line(number));
    // Each branch of an #if may open the same block.
    if (trim(code).starts_with('#')) {
      const std::string_view directive = trim(trim(code).substr(1));
      if (directive.starts_with("if")) braces_at_conditions.push_back(braces);
      if (!braces_at_conditions.empty() && directive.starts_with("el")) braces = braces_at_conditions.back();
      if (!braces_at_conditions.empty() && directive.starts_with("endif")) braces_at_conditions.pop_back();
      continue;
    }
    // A macro can define a whole function.
    if (braces == 0 && parentheses == 0 && number > first_line && trim(file.line(number)).empty()) return number - 1;
    if (!is_indented && braces == 1 && trim(code) == "}" && code.front() == '}') return number;
    for (size_t at = 0; at < code.size(); ++at) {
      braces += (code[at] == '{') - (code[at] == '}');
      parentheses += (code[at] == '(' || code[at] == '[') - (code[at] == ')' || code[at] == ']');
      if (braces > 0 || parentheses > 0 || (code[at] != '}' && code[at] != ';')) continue;
      // A constructor's initializers have braces too.
      std::string_view after = trim(std::string_view(code).substr(at + 1));
      if (after.empty()) after = trim(file.line(number + 1));
      if (!after.starts_with(',') && !after.starts_with('{')) return number;
    }
  }
  return static_cast<int>(file.line_count());
}

}  // namespace sonde::probe
