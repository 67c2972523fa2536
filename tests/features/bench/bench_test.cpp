// Each benchmark, at a size that takes no time. Their figures are compared with perf's in bench/commands.py.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;

TEST(Benchmarks, EachGivesItsFigure) {
  const Sandbox box;
  const std::pair<std::string_view, std::string_view> runs[] = {
      {"sched messaging -g 1 -l 2", "40 processes run.*Total time: [0-9.]+"},
      {"sched messaging -tp -g 1 -l 2", "40 threads run"},
      {"sched pipe -l 100", "Executed 100 pipe operations.* [1-9][0-9]* ops/sec"},
      {"--format simple sched pipe -T -l 100", "^[0-9.]+\n$"},
      {"syscall basic -l 1000", " [1-9][0-9]* ops/sec"},
      {"syscall execve -l 3", " [1-9][0-9]* ops/sec"},
      {"mem memcpy -s 64KB", "[0-9.]+ [KMG]B/sec"},
      {"mem memset -s 64KB", "[0-9.]+ [KMG]B/sec"},
      {"futex hash -t 2 -r 1", "Averaged [1-9][0-9]* operations/sec"},
      {"-r 1 futex wake -t 3", "Wokeup 3 of 3 threads"},
      {"-r 1 futex requeue -t 3", "Requeued 3 of 3 threads"},
      {"epoll ctl -t 1 -r 1", "Averaged [1-9][0-9]* ADD operations"},
      {"epoll wait -t 1 -r 1", "Averaged [1-9][0-9]* operations/sec"},
  };
  for (const auto& [words, figure] : runs)
    EXPECT_THAT(box.must(fmt::format("sonde bench {}", words)), ::testing::ContainsRegex(std::string(figure))) << words;
  EXPECT_THAT(box.run("sonde bench sched pip").err, HasSubstr("did you mean 'sched pipe'"));
}

}  // namespace
}  // namespace sonde::testing
