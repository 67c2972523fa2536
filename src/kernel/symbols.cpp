#include "kernel/symbols.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/lines.h"
#include "kernel/machine.h"
#include "kernel/process_status.h"

namespace sonde::kernel {

std::map<uint64_t, LoadedModule> modules_by_address(Kernel& kernel) {
  const std::string list = kernel.read_file("/proc/modules").value_or("");
  std::map<uint64_t, LoadedModule> modules;
  for (LineReader lines(list); auto line = lines.next();) {
    LoadedModule module{std::string(take_word(*line)), parse_unsigned(take_word(*line)).value_or(0)};
    for (int skipped = 0; skipped < 3; ++skipped) take_word(*line);  // Users, dependents and state.
    if (const uint64_t address = parse_hex(take_word(*line)).value_or(0)) modules[address] = std::move(module);
  }
  return modules;
}

std::string module_name_of(std::string_view path) {
  std::string name(base_name(path).substr(0, base_name(path).find(".ko")));
  std::ranges::replace(name, '-', '_');
  return name;
}

std::map<std::string, std::string> module_paths(Kernel& kernel) {
  const std::string folder = "/lib/modules/" + kernel.release();
  const std::string dependencies = read_file(folder + "/modules.dep").value_or("");
  std::map<std::string, std::string> paths;
  for (LineReader lines(dependencies); auto line = lines.next();) {
    const std::string_view path = take_until(*line, ':');
    paths.emplace(module_name_of(path), path.starts_with('/') ? std::string(path) : fmt::format("{}/{}", folder, path));
  }
  return paths;
}

std::vector<ListedSymbol> list_symbols(std::string_view kallsyms) {
  std::vector<ListedSymbol> symbols;
  for (LineReader lines(kallsyms); auto line = lines.next();) {
    const auto address = parse_hex(take_word(*line));
    take_word(*line);  // The type.
    const std::string_view name = take_word(*line), module = take_word(*line);
    if (address && !name.empty())
      symbols.push_back({*address, 0, name, module.size() > 2 ? module.substr(1, module.size() - 2) : ""});
  }
  std::ranges::stable_sort(symbols, {}, &ListedSymbol::start);

  constexpr uint64_t page = 4096, longest_gap = 16 << 20;
  for (size_t i = symbols.size(); i-- > 0;) {
    ListedSymbol& symbol = symbols[i];
    const ListedSymbol* next = i + 1 < symbols.size() ? &symbols[i + 1] : nullptr;
    if (next && next->start == symbol.start) {
      symbol.end = next->end;
    } else if (next && next->module == symbol.module && next->start - symbol.start < longest_gap) {
      symbol.end = next->start;
    } else {
      symbol.end = std::min(align_up(symbol.start + 1, page), next ? next->start : UINT64_MAX);
    }
  }
  return symbols;
}

HiddenAddresses explain_hidden_addresses(Kernel& kernel) {
  const int64_t restriction = read_sysctl(kernel, "kptr_restrict").value_or(0);
  const int64_t paranoid = paranoia_level(kernel);
  const bool is_privileged = has_capability(kernel, Capability::syslog);
  if (restriction >= 2 && is_privileged) {
    return {"kernel.kptr_restrict is 2, which hides them even from root", "sysctl -w kernel.kptr_restrict=1"};
  }
  std::vector<std::string> causes;
  std::string command = "sysctl -w";
  if (restriction > 0) {
    causes.push_back(fmt::format("kernel.kptr_restrict is {}", restriction));
    command += " kernel.kptr_restrict=0";
  }
  if (paranoid > 1) {
    causes.push_back(fmt::format("kernel.perf_event_paranoid is {}", paranoid));
    command += " kernel.perf_event_paranoid=1";
  }
  if (causes.empty() || is_privileged) return {"a container or a security module hides them"};
  return {fmt::format("{}, which hides them from {}", fmt::join(causes, " and "),
                      restriction >= 2 ? "everyone" : "users without CAP_SYSLOG"),
          command};
}

}  // namespace sonde::kernel
