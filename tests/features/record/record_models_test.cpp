// `record` on machines that we lack.
#include "support/machines.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class RecordOnModel : public ::testing::Test {
 protected:
  Outcome record(FakeMachine machine, std::vector<std::string> words) const {
    FakeKernel kernel(std::move(machine));
    words.insert(words.begin(), {"record", "-N", "-o", sandbox_.path("perf.data")});
    words.emplace_back("true");
    return run_in_process(kernel, std::move(words));
  }
  StoredRecording stored() const { return read_stored_recording(sandbox_.path("perf.data")); }
  std::string perf_header() const { return sandbox_.must("perf report --header-only -I"); }

  static FakeMachine with_least_locked_memory() {
    FakeMachine machine = machines::skylake().with_user(2);
    machine.locked_memory_limit = 64 << 10;
    return machine;
  }

 private:
  Sandbox sandbox_;
};

TEST_F(RecordOnModel, EveryMachineRecordsAsRootAndAsAUser) {
  for (const FakeMachine& machine : machines::all()) {
    for (const FakeMachine& variant : {machine, FakeMachine(machine).with_user(2).with_version(4, 18)}) {
      const Outcome outcome = record(variant, {"-g"});
      ASSERT_EQ(outcome.status, 0) << machine.name << ": " << outcome.err;
      EXPECT_TRUE(stored().attr().samples(perfdata::sample_field::callchain)) << machine.name;
      EXPECT_EQ(stored().attr().sample_period, 999U) << machine.name;
    }
  }
}

TEST_F(RecordOnModel, PerfReadsTheDescriptionOfAHybridMachine) {
  ASSERT_EQ(record(machines::alder_lake(), {"-b"}).status, 0);

  EXPECT_THAT(perf_header(), AllOf(HasSubstr("cpu_atom cpu list : 8-15"), HasSubstr("cpu_core pmu capabilities:"),
                                   HasSubstr("contains samples with branch stack")));
}

TEST_F(RecordOnModel, StackCopiesFollowTheRingsAndTheRate) {
  const std::vector<std::string> dry_run = {"-g", "--dry-run", "-v"};
  const auto with = [&](std::vector<std::string> words) {
    words.insert(words.end(), dry_run.begin(), dry_run.end());
    return words;
  };
  const Outcome roomy = record(machines::skylake().with_user(2), dry_run);
  EXPECT_THAT(roomy.out, HasSubstr("sample_stack_user: 64512"));
  EXPECT_THAT(roomy.err, Not(HasSubstr("copies only")));

  const Outcome tight = record(with_least_locked_memory(), dry_run);
  EXPECT_THAT(tight.out, HasSubstr("sample_stack_user: 33792"));
  EXPECT_THAT(tight.err, AllOf(HasSubstr("copies only 33 KB"), HasSubstr("ulimit -l")));

  EXPECT_THAT(record(with_least_locked_memory(), with({"-F", "4000"})).err, HasSubstr("copies only 8 KB"));
  EXPECT_THAT(record(machines::skylake(), with({"-e", "sched:sched_switch"})).out,
              HasSubstr("sample_stack_user: 8192"));
  // The two forms of an event on a hybrid machine never share a ring.
  EXPECT_THAT(record(machines::alder_lake(), with({"-m", "1M"})).err, Not(HasSubstr("copies only")));
}

TEST_F(RecordOnModel, RingsShrinkToTheLockedMemoryThatIsLeftUnlessTheirSizeWasNamed) {
  FakeMachine crowded = with_least_locked_memory();
  const Outcome named = record(crowded, {"-m", "4M"});
  EXPECT_EQ(named.status, 1);
  EXPECT_THAT(named.err, HasSubstr("cannot get 4 buffers of 4096 KB"));

  // The setting promises more than is left, as it does while another recording runs.
  crowded.files["/proc/sys/kernel/perf_event_mlock_kb"] = "8196\n";
  const Outcome shrunk = record(crowded, {"-g"});
  EXPECT_EQ(shrunk.status, 0);
  EXPECT_THAT(shrunk.err, HasSubstr("the buffers hold 512 KB"));
}

TEST_F(RecordOnModel, ThreadsServeTheChosenUnit) {
  EXPECT_THAT(record(machines::sapphire_rapids(), {"-v"}).err, HasSubstr("1 thread to empty"));
  EXPECT_THAT(record(machines::sapphire_rapids(), {"-v", "--threads"}).err, HasSubstr("8 threads to empty"));
  EXPECT_THAT(record(machines::sapphire_rapids(), {"-v", "--threads=package"}).err, HasSubstr("2 threads to empty"));
}

TEST_F(RecordOnModel, DescribesRunningProcessesForTheWholeMachine) {
  ASSERT_EQ(record(machines::skylake(), {"-a"}).status, 0);

  EXPECT_TRUE(stored().attr().samples(perfdata::sample_field::cpu));
  EXPECT_GT(stored().count(perfdata::RecordType::mmap2), 2U);  // At least this test's own.
}

TEST_F(RecordOnModel, RefusesWhatItCannotDoByName) {
  const std::pair<std::vector<std::string>, std::string> cases[] = {
      {{"--off-cpu", "-C", "0"}, "would seem to wait"},
      {{"--overwrite", "--switch-output=1M"}, "cannot switch by size"},
      {{"--switch-output=5"}, "neither a time nor a size"},
      {{"--switch-output=0s"}, "neither a time nor a size"},
      {{"--switch-output", "-o", "/dev/null"}, "name a plain file"},
      {{"--timestamp-filename", "-o", "-"}, "name a plain file"},
      {{"--switch-max-files=2"}, "needs --switch-output"},
      {{"--switch-output-event=cycles"}, "cannot switch files on"},
      {{"--max-size=10"}, "size with a unit"},
      {{"--control=fifo:/no/such/fifo"}, "mkfifo"},
      {{"-D", "-1"}, "--control"},
      {{"-D", "30-20"}, "rising order"},
      {{"-m", "0"}, "between one page and 1G"},
      {{"-z23"}, "1 to 22"},
      {{"-a", "--latency"}, "--latency needs"},
      {{"-a", "--per-thread"}, "--per-thread needs"},
      {{"-C", "99"}, "choose among 0-3"},
      {{"-p", "nginx"}, "there is no process named"},
      {{"-t", "nginx"}, "ps -eL"},
      {{"--with-children", "true"}, "needs -p"},
      {{"-p", "2147483647"}, "there is no process"},
      {{"-u", "no such user"}, "there is no user"},
      {{"-m", "1", "--call-graph", "dwarf,32768"}, "one sample would not fit"},
  };
  for (const auto& [words, message] : cases) {
    const Outcome outcome = record(machines::skylake(), words);
    EXPECT_NE(outcome.status, 0) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace sonde::testing
