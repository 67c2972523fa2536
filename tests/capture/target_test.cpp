#include "capture/targets/target.h"

#include <unistd.h>

#include <future>
#include <thread>

#include <gmock/gmock.h>

namespace sonde::capture {
namespace {

TEST(Target, TakesInAThreadThatStartsWhileItsEventsAreBeingOpened) {
  const auto kernel = kernel::make_real_kernel();
  Output said;
  Notes notes(said);
  Result<Target> target = resolve_target(*kernel, {.pids = {::getpid()}}, false, notes);
  ASSERT_TRUE(target);
  std::promise<int> started;
  std::promise<void> may_end;
  std::thread latecomer;
  std::vector<Task> opened;

  const Result<> done = target->open_on_all_threads(*kernel, [&]() -> Result<> {
    opened = target->tasks;
    if (!latecomer.joinable()) {
      latecomer = std::thread([&] {
        started.set_value(::gettid());
        may_end.get_future().wait();
      });
    }
    return {};
  });

  EXPECT_TRUE(done);
  EXPECT_THAT(opened, ::testing::Contains(Task{::getpid(), started.get_future().get()}));
  may_end.set_value();
  latecomer.join();
}

}  // namespace
}  // namespace sonde::capture
