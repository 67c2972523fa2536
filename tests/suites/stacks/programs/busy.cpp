// Keeps a compiler busy with templates.
#include <filesystem>
#include <iostream>
#include <map>
#include <regex>

int main(int, char** arguments) {
  const std::regex pattern(arguments[1]);
  std::map<std::string, int> counts;
  for (const auto& entry : std::filesystem::directory_iterator(".")) {
    counts[std::regex_replace(entry.path().string(), pattern, "")] += 1;
  }
  std::cout << counts.size() << '\n';
}
