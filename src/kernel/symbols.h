// The running kernel's modules and symbols, as procfs lists them.
#pragma once
#include <map>

#include "kernel/kernel.h"

namespace sonde::kernel {

struct LoadedModule {
  std::string name;
  uint64_t size = 0;
};

// Empty if the kernel hides its addresses.
std::map<uint64_t, LoadedModule> modules_by_address(Kernel& kernel);
// "fs/nf-nat.ko.xz" is "nf_nat".
std::string module_name_of(std::string_view path);
// Of the installed modules, by the name that /proc/modules gives, which has '_' where a file's may have '-'.
std::map<std::string, std::string> module_paths(Kernel& kernel);

struct ListedSymbol {
  uint64_t start = 0;
  uint64_t end = 0;  // Where the next starts; for the last of a module, the end of its page.
  std::string_view name;
  std::string_view module;  // Without brackets, and empty in the kernel proper.
};

// Every line of /proc/kallsyms, data and aliases too, by address. They point into the text.
std::vector<ListedSymbol> list_symbols(std::string_view kallsyms);
inline bool addresses_are_hidden(std::span<const ListedSymbol> symbols) {
  return !symbols.empty() && symbols.back().start == 0;
}

struct HiddenAddresses {
  std::string why;
  std::string command;  // By which root would show them to this user. Empty if we know of none.
};

// For when /proc/kallsyms has only zeros.
HiddenAddresses explain_hidden_addresses(Kernel& kernel);

}  // namespace sonde::kernel
