// Guesses at what a mistyped name was meant to be.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sonde {

// Up to three known names that are close to the typed one, the closest first.
std::vector<std::string> nearest_names(std::string_view typed, std::span<const std::string> known);

// "did you mean 'a' or 'b'?", or `otherwise` if no name is close.
std::string did_you_mean(std::string_view typed, std::span<const std::string> known, std::string otherwise = {});

}  // namespace sonde
