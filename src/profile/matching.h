// Which function and which binary of one build is which of another.
#pragma once
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace sonde::profile {

// A demangled name without what a rebuild changes: the compiler's suffixes for clones and parts, and Rust's hashes.
std::string matched_function_name(std::string_view name);

// By binary, and then by matched function name: the weight of its samples. Commands can stand in for binaries.
using BinaryFunctions = std::map<std::string, std::map<std::string, uint64_t>>;
// From old names to new ones, for the binaries that were renamed.
using BinaryMatches = std::map<std::string, std::string>;

// Pairs the binaries that only one side has: by their names without versions and hashes, or else by their functions.
BinaryMatches match_binaries(const BinaryFunctions& before, const BinaryFunctions& after);

}  // namespace sonde::profile
