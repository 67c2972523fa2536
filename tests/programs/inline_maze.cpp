// Templates, lambdas and local classes, which give an optimizer deep chains of inlined calls. Only compiled.
#include <algorithm>
#include <cstdio>
#include <vector>

namespace maze {

struct Counter {
  long total = 0;
  void add(long amount) { total += amount * amount; }
};

inline long sum_of_squares(const std::vector<long>& values) {
  Counter counter;
  std::for_each(values.begin(), values.end(), [&](long value) { counter.add(value); });
  return counter.total;
}

}  // namespace maze

int main(int count, char**) {
  struct Descending {
    bool operator()(long a, long b) const { return a % 97 > b % 97; }
  };
  std::vector<long> values;
  values.reserve(count);
  for (long i = 0; i < 1000L * count; ++i) values.push_back(i * 7919);
  std::sort(values.begin(), values.end(), Descending());
  std::printf("%ld\n", maze::sum_of_squares(values));
}
