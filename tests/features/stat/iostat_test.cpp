// `iostat` on a modelled Xeon, and vendors' tables that are found without an option.
#include <gmock/gmock.h>

#include "support/machines.h"
#include "support/sandbox.h"
#include "support/tracepoint_builder.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Iostat, GivesEachRootPortTheTrafficOfItsOwnDie) {
  FakeKernel kernel(machines::sapphire_rapids_with_ports());
  kernel.count = [](const FakeEvent& event) {
    const uint64_t flow = (event.config & 0xffff) == 0x483 ? 1 : (event.config & 0xffff) == 0x1c0 ? 4 : 0;
    return FakeCount{(flow + (event.place.cpu == 0 ? 0 : 10)) << 18, 2, 1};
  };
  EXPECT_EQ(run_in_process(kernel, {"iostat", "list"}).out, "S0-uncore_iio_0<0000:17>\nS1-uncore_iio_0<0000:85>\n");
  EXPECT_THAT(squeezed_lines(run_in_process(kernel, {"iostat", "true"}).err),
              HasSubstr("Outbound Write(MB)\n0000:17 2 0 0 8\n0000:85 22 20 20 28\n"));
  EXPECT_THAT(run_in_process(kernel, {"iostat", "0:85", "-x,", "--", "true"}).err,
              AllOf(HasSubstr("\n0000:85,22,20,20,28\n"), Not(HasSubstr("0000:17"))));
  EXPECT_THAT(run_in_process(kernel, {"iostat", "0000:99", "true"}).err, HasSubstr("there is no root port"));
  FakeKernel laptop(machines::alder_lake());
  EXPECT_THAT(run_in_process(laptop, {"iostat", "true"}).err, HasSubstr("it needs an Intel Xeon"));
}

TEST(VendorTables, AreFoundInTheUsersFolderOrElseAskedFor) {
  const Sandbox box;
  FakeKernel kernel(machines::skylake());
  ::setenv("XDG_DATA_HOME", box.path().c_str(), 1);
  const auto count = [&](const char* option, const char* name) {
    return run_in_process(kernel, {"stat", "-x,", option, name, "true"}).err;
  };
  EXPECT_THAT(count("-e", "odd.loads"), AllOf(HasSubstr("curl -L"), HasSubstr("sonde/events")));
  EXPECT_THAT(count("-M", "Oddness"), HasSubstr("curl -L"));
  box.write("sonde/events/x86/mapfile.csv", "Family-model,Version,Filename,EventType\n.*,v1,model,core\n");
  box.write(
      "sonde/events/x86/model/all.json",
      R"([{"EventName": "ODD.LOADS", "EventCode": "0xd0"}, {"MetricName": "Oddness", "MetricExpr": "ODD.LOADS / 8"}])");
  EXPECT_THAT(count("-e", "odd.loads"), HasSubstr("1000,,odd.loads"));
  EXPECT_THAT(count("-M", "Oddness"), HasSubstr("125"));
  ::unsetenv("XDG_DATA_HOME");
}

}  // namespace
}  // namespace sonde::testing
