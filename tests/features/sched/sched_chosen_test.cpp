// `sched record -p` on a real process.
#include <gmock/gmock.h>

#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

TEST(ChosenTask, IsChargedOnlyItsOwnTimeAndHasADelayForEachWakeup) {
  if (!may_use_tracepoints()) GTEST_SKIP() << "this needs tracefs";
  const Sandbox box;
  box.write("main.c", R"(#include <fcntl.h>
    #include <unistd.h>
    int main(void) {
      close(open("go", O_RDONLY));
      for (int i = 0; i < 20; i++) usleep(20000);
      close(open("done", O_WRONLY));
      return pause();
    })");
  box.must(R"sh(gcc main.c -o napper; mkfifo go done; ./napper & trap "kill $!" EXIT
              until [ "$(cat /proc/$!/comm)" = napper ]; do sleep 0.01; done
              sonde sched record -q -o perf.data -p $! -- sh -c ': >go; : <done')sh");
  // Its naps take 400 ms.
  EXPECT_LT(std::stod(box.must("sonde sched timehist -s | awk '/napper/ { print $4 }'")), 200);
  EXPECT_GE(std::stoi(box.must("sonde sched latency | awk -F'|' '/napper/ { print $3 }'")), 20);
  EXPECT_EQ(box.must("sonde sched latency | grep -c avg:"), "1\n");
}

}  // namespace
}  // namespace sonde::testing
