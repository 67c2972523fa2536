// `kallsyms`: where a symbol of the running kernel lies.

#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/notes.h"
#include "base/output.h"
#include "base/suggest.h"
#include "base/text.h"
#include "command/command.h"
#include "kernel/symbols.h"

namespace sonde::features {
namespace {

class KernelSymbolPrinter {
 public:
  KernelSymbolPrinter(kernel::Kernel& kernel, Output& out, Notes& notes, std::span<const kernel::ListedSymbol> symbols)
      : out_(out), notes_(notes), symbols_(symbols), module_paths_(kernel::module_paths(kernel)) {
    for (const auto& [address, module] : kernel::modules_by_address(kernel)) module_starts_[module.name] = address;
  }

  // Every symbol of that name, as static functions may share one. Failing that, it may be an address.
  void print(std::string_view wanted) const {
    if (print_matching([&](const kernel::ListedSymbol& symbol) { return symbol.name == wanted; })) return;
    const auto address = kernel::addresses_are_hidden(symbols_) ? std::nullopt : parse_hex(wanted);
    const auto covers = [&](const kernel::ListedSymbol& symbol) {
      return symbol.start <= *address && *address < symbol.end;
    };
    if (address && *address > UINT32_MAX && print_matching(covers)) return;
    out_.print("{}: not found\n", printable(wanted));
    if (!address) suggest(wanted);
  }

 private:
  template <typename Matches>
  bool print_matching(Matches matches) const {
    bool found = false;
    for (const kernel::ListedSymbol& symbol : symbols_) {
      if (!matches(symbol)) continue;
      out_.line(printable(describe(symbol)));
      found = true;
    }
    return found;
  }

  // The range in brackets counts from the start of the module.
  std::string describe(const kernel::ListedSymbol& symbol) const {
    const std::string module(symbol.module);
    std::string place = "[kernel] [kernel.kallsyms]";
    if (!module.empty()) {
      const auto path = module_paths_.find(module);
      place = fmt::format("[{}] {}", module, path == module_paths_.end() ? "[" + module + "]" : path->second);
    }
    if (kernel::addresses_are_hidden(symbols_)) return fmt::format("{}: {} (address hidden)", symbol.name, place);
    const auto start = module_starts_.find(module);
    const uint64_t base = start != module_starts_.end() && start->second <= symbol.start ? start->second : 0;
    return fmt::format("{}: {} {:#x}-{:#x} ({:#x}-{:#x})", symbol.name, place, symbol.start, symbol.end,
                       symbol.start - base, symbol.end - base);
  }

  // The compiler's copies, such as NAME.isra.0, are the likeliest reason that a name is missing.
  void suggest(std::string_view wanted) const {
    std::vector<std::string> copies, others;
    for (const kernel::ListedSymbol& symbol : symbols_) {
      if (symbol.name.substr(0, symbol.name.find('.')) == wanted) copies.emplace_back(symbol.name);
      if (symbol.name.size() <= wanted.size() + 2 && symbol.name.size() + 2 >= wanted.size())
        others.emplace_back(symbol.name);
    }
    const std::string hint = copies.empty() ? did_you_mean(wanted, others)
                                            : fmt::format("the compiler made it into {}", fmt::join(copies, ", "));
    std::ignore = out_.flush();
    if (!hint.empty()) notes_.note(printable(hint));
  }

  Output& out_;
  Notes& notes_;
  std::span<const kernel::ListedSymbol> symbols_;
  std::map<std::string, std::string> module_paths_;
  std::map<std::string, uint64_t> module_starts_;
};

// Each of `wanted` is a name or an address.
void print_kernel_symbols(Output& out, kernel::Kernel& kernel, std::span<const kernel::ListedSymbol> symbols,
                          std::span<const std::string_view> wanted, Notes& notes) {
  const KernelSymbolPrinter printer(kernel, out, notes, symbols);
  for (const std::string_view name : wanted) printer.print(name);
}

class KallsymsCommand : public Command {
 public:
  cli::OptionTable options() override { return {}; }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (operands.empty()) return fail_usage("no symbol was named", {}, "for example: sonde kallsyms vfs_read");
    const std::string remedy =
        "it needs a kernel built with CONFIG_KALLSYMS, and a container that does not mask the file";
    const auto text = context.kernel.read_file("/proc/kallsyms");
    if (!text) return fail_errno("cannot read /proc/kallsyms", text.error(), remedy);
    const std::vector<kernel::ListedSymbol> symbols = kernel::list_symbols(*text);
    if (symbols.empty()) return fail("cannot use /proc/kallsyms", "it lists no symbols", remedy);

    const std::string wanted = fmt::to_string(fmt::join(operands, ","));
    print_kernel_symbols(context.out, context.kernel, symbols, split_list(wanted), context.notes);
    if (!kernel::addresses_are_hidden(symbols)) return {};
    const kernel::HiddenAddresses hidden = kernel::explain_hidden_addresses(context.kernel);
    return fail("cannot show the kernel's addresses", hidden.why,
                hidden.command.empty() ? "run as root on the host" : "as root, run: " + hidden.command);
  }
};

}  // namespace

extern const CommandInfo kallsyms_command{"kallsyms", "NAME|ADDRESS...",
                                          "Show the module and range of a symbol of the running kernel",
                                          make_command<KallsymsCommand>};

}  // namespace sonde::features
