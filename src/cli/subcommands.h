// Finds the command among a line's words. A name of two words, such as "sched latency", is a subcommand of a family.
#pragma once
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sonde::cli {

std::string_view family_of(std::string_view name);

// Takes a command's name off the front of `words`, and returns its index. A subcommand may be cut to three letters.
std::optional<size_t> take_command(std::span<const std::string_view> names, std::span<const std::string>& words);

// perf lets options stand before a subcommand, as in `sched -i FILE latency`. This moves the subcommand before them.
// Where the family's name is a command too, only its first operand can be a subcommand, and `count_operands` is asked
// how many of its words are operands.
void bring_subcommand_forward(std::span<const std::string_view> names, std::vector<std::string>& words,
                              const std::function<size_t(std::span<const std::string>)>& count_operands);

}  // namespace sonde::cli
