// Options that several views of a profile have.
#pragma once
#include "base/output.h"
#include "cli/options.h"

namespace sonde::command {

cli::Action percent_action(std::function<void(double)> set);  // From 0 to 100, with or without its sign.
cli::Action percentage_base_action(bool* is_relative);        // --percentage

cli::Option colour_option(std::optional<bool>* choice);  // --stdio-color
bool uses_colours(std::optional<bool> choice, const Output& out);

}  // namespace sonde::command
