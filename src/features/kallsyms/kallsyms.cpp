// `kallsyms`: where a symbol of the running kernel lies.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "command/command.h"
#include "features/kallsyms/kallsyms_text.h"
#include "kernel/symbols.h"

namespace sonde::features {
namespace {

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
