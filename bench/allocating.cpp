// Fills a std::map<int, string> and empties it, over and over, and prints the seconds that this took.
#include <chrono>
#include <cstdio>
#include <map>
#include <string>

int main() {
  const auto start = std::chrono::steady_clock::now();
  size_t entries = 0;
  for (int round = 0; round < 2000; ++round) {
    std::map<int, std::string> names;
    for (int key = 0; key < 5000; ++key) names[key * 7919 % 5003] = std::string(40, 'x');
    entries += names.size();
  }
  std::printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return entries == 0;
}
