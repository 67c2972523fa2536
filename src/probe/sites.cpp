#include "probe/sites.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "probe/patterns.h"

namespace sonde::probe {
namespace {

using Sites = std::vector<Site>;

std::string cannot_probe(const ProbePoint& place) { return fmt::format("cannot probe '{}'", place.text); }

Result<> check_count(const Workspace& workspace, const ProbePoint& place, size_t count) {
  if (count <= workspace.settings().max_probes) return {};
  return fail(
      cannot_probe(place),
      fmt::format("it stands for {} places, and the limit is {}", count, workspace.settings().max_probes),
      fmt::format("narrow it down, leave out inlined copies with --no-inlines, or give --max-probes {}", count));
}

// gcc moves the rest of a function into a ".part" after a quick first test. Each call passes that test first, so a
// probe on the part as well would count it twice.
bool is_split_part(std::string_view symbol, const ProbePoint& place) {
  return symbol.find(".part.") != std::string::npos && symbol != place.function;
}

void drop_split_parts(const ProbePoint& place, std::vector<FunctionCopy>& copies) {
  const auto is_part = [&](const FunctionCopy& copy) { return copy.symbol && is_split_part(copy.symbol->name, place); };
  std::set<std::string> with_heads;
  for (const FunctionCopy& copy : copies) {
    if (!is_part(copy)) with_heads.insert(copy.name.qualified);
  }
  std::erase_if(copies,
                [&](const FunctionCopy& copy) { return is_part(copy) && with_heads.contains(copy.name.qualified); });
}

Result<> drop_inlined(Workspace& workspace, const ProbePoint& place, std::vector<FunctionCopy>& copies) {
  const size_t dropped = std::erase_if(copies, [](const FunctionCopy& copy) { return copy.is_inlined(); });
  const char* lack = place.is_return ? "an inlined function does not return" : "an offset counts from a symbol";
  if (copies.empty()) {
    if (!workspace.settings().inlines)
      return fail(cannot_probe(place), "it was inlined everywhere", "leave out --no-inlines");
    return fail(cannot_probe(place), fmt::format("it was inlined everywhere, and {}", lack),
                "probe one of its lines, which -L shows");
  }
  if (dropped > 0 && workspace.settings().inlines) {
    workspace.notes().warn(
        {fmt::format("'{}' misses {} where it was inlined", place.text, counted(dropped, "place")), lack});
  }
  return {};
}

Result<Sites> entry_sites(Workspace& workspace, Target& target, const ProbePoint& place,
                          std::vector<FunctionCopy> copies) {
  drop_split_parts(place, copies);
  SONDE_TRY(check_count(workspace, place, copies.size()));
  Sites sites;
  Bodies bodies;
  for (const FunctionCopy& copy : copies) {
    Site site{copy.start + place.offset, copy.name.qualified, !copy.is_inlined() && place.offset == 0};
    if (place.offset > 0 &&
        (site.address < copy.start || target.function_at(site.address) != target.function_at(copy.start))) {
      if (copies.size() > 1 && !sites.empty()) continue;
      return fail(cannot_probe(place),
                  copy.symbol && copy.symbol->size > 0
                      ? fmt::format("the function is only {} long", counted(copy.symbol->size, "byte"))
                      : "that is beyond the end of the function");
    }
    if (copy.symbol && copy.symbol->is_indirect) {
      workspace.notes().warn({fmt::format("'{}' will be hit only as a program starts", place.text),
                              "it is an indirect function, which chooses the version for this CPU",
                              fmt::format("probe those versions, which -F '*{}*' lists", copy.name.qualified)});
    }
    if (copy.entry) {
      site.body = bodies.of(*target.debug(), *copy.host);
      site.scope = site.body->scope_of(*copy.entry);
    }
    sites.push_back(std::move(site));
  }
  return sites;
}

Failure explain_line_without_code(const ProbePoint& place, const ProbeableLines& lines) {
  const auto spell = [&](const auto& line) {
    return fmt::format("{}{}:{}", place.function,
                       place.file.empty() || place.function.empty() ? place.file : "@" + place.file,
                       line->first - lines.base);
  };
  const int wanted = lines.base + place.line.value_or(0);
  const auto after = lines.sites.upper_bound(wanted);
  std::vector<std::string> nearest;
  if (after != lines.sites.end()) nearest.push_back(spell(after));
  if (after != lines.sites.begin()) {
    const auto before = std::prev(after);
    const bool is_nearer = nearest.empty() || wanted - before->first < after->first - wanted;
    nearest.insert(is_nearer ? nearest.begin() : nearest.end(), spell(before));
  }
  return fail(cannot_probe(place),
              fmt::format("no code starts on that line; the nearest line with some is {}", nearest.front()),
              fmt::format("try {}; -L shows them all", fmt::join(nearest, " or ")));
}

Result<Sites> line_sites(Workspace& workspace, Target& target, const ProbePoint& place,
                         const std::vector<ProbeableLines>& all) {
  if (all.empty())
    return fail(cannot_probe(place), "the debug info has no lines for it", "probe the function's entry, or an offset");
  Sites sites;
  size_t matching_lines = 0;
  const std::string pattern = without_spaces(place.pattern);
  for (const ProbeableLines& lines : all) {
    const auto add = [&](int number) {
      const auto found = lines.sites.find(number);
      if (found == lines.sites.end()) return;
      for (const Site& site : found->second) {
        const bool is_inlined =
            origin_of(site.body->scopes()[site.scope].entry).addr != origin_of(site.body->scopes()[0].entry).addr;
        const TargetSymbol* symbol = site.is_entry && number == site.body->scopes()[0].definition.line
                                         ? target.function_at(site.address)
                                         : nullptr;
        if ((workspace.settings().inlines || !is_inlined) && !(symbol && is_split_part(symbol->name, place)))
          sites.push_back(site);
      }
    };
    if (place.line) {
      add(lines.base + *place.line);
      continue;
    }
    const store::SourceFile& source = *SONDE_TRY(workspace.source(target, *lines.file));
    const int last = lines.base > 0 ? last_line_of_function(source, lines.base) : static_cast<int>(source.line_count());
    for (int number = std::max(lines.base, 1); number <= last; ++number) {
      if (!matches_glob(pattern, without_spaces(source.line(number)))) continue;
      ++matching_lines;
      add(number);
    }
  }
  if (!sites.empty()) return sites;
  if (place.line && all.front().sites.contains(all.front().base + *place.line)) {
    return fail(cannot_probe(place), "that line was inlined everywhere", "leave out --no-inlines");
  }
  if (place.line) return explain_line_without_code(place, all.front());
  if (matching_lines > 0)
    return fail(cannot_probe(place), "no code starts on the lines that match", "-L shows the lines that have some");
  return fail(cannot_probe(place), "no line matches",
              "a pattern must match a whole line, but for spaces, so it may need a '*' at either end");
}

Result<Sites> address_sites(Target& target, const ProbePoint& place) {
  const uint64_t number = place.address.value_or(0) + place.offset;
  // In a program the number is an offset in the file, as it is for the kernel's uprobes.
  const auto address =
      target.kind() == TargetKind::program ? target.code()->link_address(FileOffset{number}) : LinkAddress{number};
  const auto holds = [&](const image::Segment& segment) {
    return segment.type == PT_LOAD && (segment.flags & PF_X) && *address - segment.address < segment.file_size;
  };
  const bool is_code =
      address && (target.kind() == TargetKind::program ? std::ranges::any_of(target.code()->segments(), holds)
                                                       : target.function_at(*address) != nullptr);
  if (!is_code) return fail(cannot_probe(place), target.label() + " has no code there");
  return Sites{site_at(target, *address)};
}

Result<FoundSites> find_all_sites(Workspace& workspace, const TargetName& name, const ProbePoint& place) {
  if (place.function.empty()) {
    Target& target = *SONDE_TRY(workspace.open(name));
    if (place.address) return FoundSites{&target, SONDE_TRY(address_sites(target, place))};
    const auto lines = SONDE_TRY(lines_of_file(target, place.file));
    return FoundSites{&target, SONDE_TRY(line_sites(workspace, target, place, lines))};
  }
  const bool inlines = workspace.settings().inlines;
  auto [target, copies] =
      SONDE_TRY(find_function_or_module(workspace, name, place, inlines ? Reach::every_copy : Reach::any_copy));
  if (!inlines || place.is_return || place.offset > 0) SONDE_TRY(drop_inlined(workspace, place, copies));
  if (!place.selects_lines())
    return FoundSites{target, SONDE_TRY(entry_sites(workspace, *target, place, std::move(copies)))};
  DebugData* debug = SONDE_TRY(target->debug_for(cannot_probe(place)));
  return FoundSites{target, SONDE_TRY(line_sites(workspace, *target, place, lines_of_function(*debug, copies)))};
}

}  // namespace

Site site_at(Target& target, LinkAddress address) {
  Site site{address};
  if (const TargetSymbol* symbol = target.function_at(address)) {
    site.function = FunctionName::of_symbol(symbol->name).qualified;
    site.is_entry = symbol->address == address;
  }
  if (const auto function = target.debug() ? target.debug()->function_at(address) : std::nullopt) {
    site.body = std::make_shared<FunctionBody>(*target.debug(), *function);
  }
  return site;
}

Result<FoundFunction> find_function_or_module(Workspace& workspace, const TargetName& name, const ProbePoint& place,
                                              Reach reach) {
  Target* target = SONDE_TRY(workspace.open(name));
  std::vector<FunctionCopy> copies = SONDE_TRY(find_function(*target, place, reach));
  if (!copies.empty()) return FoundFunction{target, std::move(copies)};
  if (name.kind == TargetKind::kernel && !target->is_other_build()) {
    const std::vector<std::string> modules = workspace.modules_with(NamePattern(place.function));
    if (modules.size() == 1)
      return find_function_or_module(workspace, {TargetKind::module, modules.front()}, place, reach);
    if (modules.size() > 1) {
      return fail(fmt::format("'{}' is ambiguous", place.function),
                  fmt::format("it is in the modules {}", fmt::join(modules, ", ")), "choose one with -m");
    }
  }
  return Failure(explain_missing_function(*target, place));
}

Result<FoundSites> find_sites(Workspace& workspace, const TargetName& target, const ProbePoint& place) {
  FoundSites found = SONDE_TRY(find_all_sites(workspace, target, place));
  const bool by_function = NamePattern(place.function).is_glob();
  std::set<std::pair<LinkAddress, std::string>> seen;
  std::erase_if(found.sites,
                [&](const Site& site) { return !seen.emplace(site.address, by_function ? site.function : "").second; });
  SONDE_TRY(check_count(workspace, place, found.sites.size()));
  for (Site& site : found.sites) {
    if (site.function.empty() && site.body)
      site.function = full_name_of(site.body->scopes()[site.scope].entry).qualified;
  }
  return found;
}

}  // namespace sonde::probe
