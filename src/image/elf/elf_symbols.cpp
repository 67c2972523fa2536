#include "image/elf/elf_symbols.h"

#include <elf.h>

#include <fmt/format.h>

#include "image/demangle.h"
#include "image/elf/elf_tables.h"
#include "image/elf/plt_stubs.h"
#include "image/go/go_table.h"

namespace sonde::image {
namespace {

struct Candidate {
  Symbol symbol;
  LinkAddress section_end{};
  bool is_label = false;
};

// Assemblers for these machines mark where code and data alternate, with names such as $x.
bool is_mapping_symbol(const ElfSymbol& symbol, uint16_t machine) {
  return symbol.name.starts_with('$') && (machine == EM_AARCH64 || machine == EM_ARM || machine == EM_RISCV);
}

bool names_something(const ElfSymbol& symbol, uint16_t machine) {
  if (symbol.name.empty() || !symbol.section || !(symbol.section->flags & SHF_ALLOC)) return false;
  if (is_plt(*symbol.section) || is_mapping_symbol(symbol, machine)) return false;
  if (symbol.type != STT_NOTYPE) {
    return symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC || symbol.type == STT_OBJECT;
  }
  const auto in_section = [&](std::string_view part) { return symbol.section->name.find(part) != std::string::npos; };
  // Hidden labels name assembly routines. Those in data, and those like .annobin_x, are marks that tools left.
  const bool is_hidden = symbol.visibility == STV_HIDDEN || symbol.visibility == STV_INTERNAL;
  return in_section("text") ? !is_hidden || !symbol.name.starts_with('.') : in_section("data") && !is_hidden;
}

char binding_letter(uint8_t binding) {
  if (binding == STB_WEAK) return 'w';
  return binding == STB_GLOBAL ? 'g' : 'l';
}

// Two constructors or destructors of one class, such as C1 and C2: most aliases in C++, and alike once demangled.
bool are_variants(std::string_view a, std::string_view b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  if (a.size() != b.size() || in_a == a.begin()) return false;
  return in_a == a.end() || ((in_a[-1] == 'C' || in_a[-1] == 'D') && std::equal(in_a + 1, a.end(), in_b + 1));
}

bool is_better_alias(const Candidate& challenger, const Candidate& holder) {
  const auto standing = [](const Candidate& each) {
    return std::tuple(each.symbol.size > 0, !each.is_label, each.symbol.binding != 'w', each.symbol.binding == 'g');
  };
  if (standing(challenger) != standing(holder)) return standing(challenger) > standing(holder);
  if (holder.symbol.name.starts_with("_Z") && are_variants(challenger.symbol.name, holder.symbol.name)) return false;
  // The fewest leading underscores, and then the longest.
  const auto plainness = [](const Candidate& each) {
    const std::string name = demangle(each.symbol.name);
    return std::pair(~name.find_first_not_of('_'), name.size());
  };
  return plainness(challenger) > plainness(holder);
}

// A local label inside a function that has a size marks a loop or the like, and is no function of its own.
void drop_inner_labels(std::vector<Candidate>& sorted) {
  LinkAddress function_end{};
  std::erase_if(sorted, [&](const Candidate& each) {
    if (!each.is_label) function_end = std::max(function_end, each.symbol.start + each.symbol.size);
    return each.is_label && each.symbol.binding == 'l' && each.symbol.start < function_end;
  });
}

// Among symbols at one address only the last can get a size this way, which decides many a tie.
void extend_unsized(std::span<Candidate> sorted) {
  for (size_t index = 0; index < sorted.size(); ++index) {
    Candidate& each = sorted[index];
    if (each.symbol.size != 0) continue;
    const LinkAddress end =
        index + 1 < sorted.size() ? std::min(each.section_end, sorted[index + 1].symbol.start) : each.section_end;
    if (end > each.symbol.start) each.symbol.size = end - each.symbol.start;
  }
}

void drop_aliases(std::vector<Candidate>& sorted) {
  size_t kept = 0;
  for (const Candidate& each : sorted) {
    if (kept == 0 || sorted[kept - 1].symbol.start != each.symbol.start) {
      sorted[kept++] = each;
    } else if (is_better_alias(each, sorted[kept - 1])) {
      sorted[kept - 1] = each;
    }
  }
  sorted.resize(kept);
}

void add_symbol_section(const ElfFile& file, uint32_t type, std::vector<Candidate>& chosen,
                        AmbiguousLanguages& languages) {
  const ElfSymbols symbols(file, file.section_of_type(type));
  const auto earlier = static_cast<ptrdiff_t>(chosen.size());
  chosen.reserve(chosen.size() + symbols.size());
  for (size_t index = 0; index < symbols.size(); ++index) {
    ElfSymbol each = symbols[index];
    languages.note_symbol(each.name);  // Also of those that a library supplies.
    if (!names_something(each, file.machine())) continue;
    // On 32-bit Arm the lowest bit selects the instruction set.
    if (file.machine() == EM_ARM && each.type == STT_FUNC) each.address = LinkAddress{raw(each.address) & ~uint64_t{1}};
    chosen.push_back({{each.address, each.size, each.name, binding_letter(each.binding)},
                      each.section->address + each.section->size,
                      each.type == STT_NOTYPE});
  }
  const auto by_address = [](const Candidate& a, const Candidate& b) { return a.symbol.start < b.symbol.start; };
  std::stable_sort(chosen.begin() + earlier, chosen.end(), by_address);
  std::inplace_merge(chosen.begin(), chosen.begin() + earlier, chosen.end(), by_address);
  drop_inner_labels(chosen);
  extend_unsized(chosen);
  drop_aliases(chosen);
}

void add_go_functions(const ElfFile& file, std::vector<Candidate>& chosen) {
  for (const Symbol& symbol : find_go_table(file).symbols()) chosen.push_back({symbol});
  std::ranges::stable_sort(chosen, {}, [](const Candidate& each) { return each.symbol.start; });
}

std::string stub_name(const PltStub& stub, const ElfFile& code, std::span<const Symbol> others) {
  if (!stub.target.empty()) return std::string(stub.target) + "@plt";
  const auto resolver = std::ranges::lower_bound(others, stub.resolver, {}, &Symbol::start);
  if (resolver != others.end() && resolver->start == stub.resolver) return std::string(resolver->name) + "@plt";
  return fmt::format("offset_{:#x}@plt", raw(code.file_offset(stub.code.start).value_or(FileOffset{})));
}

void add_plt_symbols(const ElfFile& code, std::vector<Symbol>& symbols, std::deque<std::string>& names) {
  std::vector<Symbol> added;
  for (const Section& section : code.sections()) {
    if (!is_plt(section)) continue;
    const std::vector<PltStub> stubs = find_plt_stubs(code, section);
    const uint64_t header_size = stubs.empty() ? section.size : stubs.front().code.start - section.address;
    if (header_size > 0) added.push_back({section.address, header_size, section.name});
    for (const PltStub& stub : stubs) {
      added.push_back({stub.code.start, stub.code.size, names.emplace_back(stub_name(stub, code, symbols))});
    }
  }
  std::ranges::sort(added, {}, &Symbol::start);
  const auto first_added = symbols.insert(symbols.end(), added.begin(), added.end());
  std::ranges::inplace_merge(symbols, first_added, {}, &Symbol::start);
}

}  // namespace

SymbolTable load_elf_symbols(const ElfFile& code, const ElfFile& full) {
  std::vector<Candidate> chosen;
  AmbiguousLanguages languages;
  add_symbol_section(full, SHT_SYMTAB, chosen, languages);
  if (chosen.empty()) add_go_functions(code, chosen);
  add_symbol_section(code, SHT_DYNSYM, chosen, languages);
  std::vector<Symbol> symbols;
  symbols.reserve(chosen.size() + 1024);  // With room for the stubs of most files.
  for (const Candidate& each : chosen) {
    if (each.symbol.size > 0) symbols.push_back(each.symbol);
  }
  std::deque<std::string> names;
  add_plt_symbols(code, symbols, names);
  code.release_pages();
  full.release_pages();
  SymbolTable table(std::move(symbols), std::move(names));
  table.languages = languages;
  return table;
}

bool has_static_symbols(const ElfFile& file) { return ElfSymbols(file, file.section_of_type(SHT_SYMTAB)).size() > 0; }

std::optional<LinkAddress> address_of_symbol(const ElfFile& file, std::string_view name) {
  const ElfSymbols symbols(file, file.section_of_type(SHT_SYMTAB));
  // Global symbols come last.
  for (size_t index = symbols.size(); index > 0;) {
    if (const ElfSymbol symbol = symbols[--index]; symbol.name == name) return symbol.address;
  }
  return std::nullopt;
}

}  // namespace sonde::image
