// The text of --help.
#pragma once
#include "base/output.h"
#include "cli/options.h"

namespace sonde::cli {

// A term, and its meaning wrapped in a column beside it.
void print_help_row(Output& out, std::string_view term, std::string_view meaning, size_t term_width);

void print_options(Output& out, const OptionTable& table);

// Such as "-i, --input FILE". One without a letter is indented to match.
std::string option_synopsis(const Option& option);

}  // namespace sonde::cli
