// A live run and its features, on a modelled machine whose rings the test fills.
#include "capture/live_run.h"

#include <linux/perf_event.h>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/byte_writer.h"
#include "capture/added_event.h"
#include "perfdata/wait_sample.h"
#include "support/machines.h"

namespace sonde::capture {
namespace {

using perfdata::RecordType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class KernelWithRings : public testing::FakeKernel {
 public:
  KernelWithRings() : FakeKernel(testing::machines::skylake()) {}

  // Into the first ring of that CPU, which is the run's. It must not wrap.
  void put(int cpu, ByteSpan records) {
    const std::span<std::byte> ring = rings.at(cpu);
    auto& control = *reinterpret_cast<perf_event_mmap_page*>(ring.data());
    std::ranges::copy(records, &ring[page_size() + control.data_head]);
    std::atomic_ref(control.data_head).store(control.data_head + records.size());
  }

  kernel::SysResult<std::span<std::byte>> map_ring(int fd, size_t size) override {
    auto ring = FakeKernel::map_ring(fd, size);
    if (ring) rings.emplace(event(fd).place.cpu, *ring);
    return ring;
  }
  kernel::SysResult<std::string> read_file(const std::string& path) override {
    return path == "/sys/devices/system/cpu/online" ? online_cpus : FakeKernel::read_file(path);
  }

  std::map<int, std::span<std::byte>> rings;
  std::string online_cpus = "0-1\n";
};

class KeepingSink : public stream::RecordSink {
 public:
  Result<> write(const stream::Chunk& chunk) override {
    ByteWriter(records).append(*chunk);
    return {};
  }
  Result<> end_round(double) override { return answer; }
  Result<> finish() override { return {}; }

  Bytes records;
  Result<> answer;
};

// All that a new thing to record needs: an option, a variable for the workload, an event, a stage and a note.
class FaultsFeature : public CaptureFeature, private stream::RecordSink {
 public:
  cli::OptionTable options(LiveOptions&) override { return {{0, "faults", &is_wanted_, "Count faults"}}; }
  Result<bool> prepare(LiveRun&) override { return is_wanted_; }
  void prepare_workload(WorkloadOptions& workload) override { workload.environment["FAULTS_STATUS"] = "7"; }
  void add_events(LiveRun& run, events::Plan& plan) override {
    add_event(run.kernel(),
              {.name = "minor-faults", .config = perfdata::software_event::minor_faults, .has_callchain = false}, plan);
  }
  Result<std::vector<perfdata::Event>> change_events(LiveRun& run, const perfdata::EventTable& input) override {
    std::vector<perfdata::Event> events = input.all();
    events[run.first_added_event()].name = "heap-faults";
    return events;
  }
  stream::RecordSink& add_stage(LiveRun&, const StageSlot& slot) override {
    slot_.emplace(slot);
    return *this;
  }
  void explain(LiveRun& run, RunTotals&) override { run.notes().note(fmt::format("saw {} faults", faults_)); }

 private:
  Result<> write(const stream::Chunk& chunk) override {
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      faults_ += record.type() == RecordType::sample && slot_->input.index_of(record) == 1;
    });
    return slot_->next.write(chunk);
  }
  Result<> end_round(double backlog) override { return slot_->next.end_round(backlog); }
  Result<> finish() override { return slot_->next.finish(); }

  bool is_wanted_ = false;
  std::optional<StageSlot> slot_;
  int faults_ = 0;
};

class Live : public ::testing::Test {
 protected:
  void start(const std::vector<std::string>& words, std::vector<std::string> workload = {"true"}) {
    options.session.sampling.bpf_events = false;  // They would be the real kernel's.
    options.session.selection.requests = {{"cpu-clock"}};
    ASSERT_TRUE(cli::parse_options(options.feature_options(), words, cli::Operands::anywhere));
    command = std::move(workload);
    run.emplace(options, Host{kernel, notes, {}, "1"}, command);
    const Result<> started = [&]() -> Result<> {
      SONDE_TRY(run->prepare());
      SONDE_TRY(run->supervise());
      SONDE_TRY(run->open());
      return run->start(sink);
    }();
    ASSERT_TRUE(started) << started.error().summary();
  }

  // Waits for the run's own end, and gives its status.
  int finish() {
    while (!command.empty() && run->wait({}).value()) {
    }
    EXPECT_TRUE(run->stop());
    run->explain(totals);
    return run->exit().status;
  }

  perfdata::Origin origin(uint64_t time, uint32_t event = 0) const {
    return {run->workload_pid(), run->workload_pid(), time, run->session().events()[event].ids.front(), 0, 0};
  }
  void sample(int cpu, uint64_t time, uint32_t event = 0) {
    Bytes record;
    run->session().events().layout(event).encode({origin(time, event)}, record);
    kernel.put(cpu, record);
  }
  void put(const perfdata::SideBand& side_band, uint64_t time) {
    Bytes record;
    perfdata::encode_side_band(side_band, origin(time), run->session().events().layout(0), record);
    kernel.put(0, record);
  }

  std::vector<perfdata::Record> received(RecordType type) const {
    std::vector<perfdata::Record> records;
    perfdata::for_each_record(sink.records, [&](perfdata::Record record) {
      if (record.type() == type) records.push_back(record);
    });
    return records;
  }
  std::vector<uint64_t> sample_times() const {
    std::vector<uint64_t> times;
    for (const perfdata::Record record : received(RecordType::sample)) times.push_back(run->events().time_of(record));
    return times;
  }

  KernelWithRings kernel;
  Output err;
  Notes notes{err};
  LiveOptions options;
  std::vector<std::string> command;
  RunTotals totals;
  KeepingSink sink;
  std::optional<LiveRun> run;
};

TEST_F(Live, AFeatureAddsItsOptionEventStageAndNote) {
  options.features.push_back(std::make_unique<FaultsFeature>());
  ASSERT_NO_FATAL_FAILURE(start({"--faults"}, {"sh", "-c", "exit $FAULTS_STATUS"}));
  sample(0, 10);
  sample(0, 20, 1);
  sample(1, 30, 1);

  EXPECT_EQ(finish(), 7);
  EXPECT_EQ(run->events()[1].name, "heap-faults");
  EXPECT_EQ(sample_times().size(), 3U);
  EXPECT_THAT(err.text(), HasSubstr("saw 2 faults"));
}

TEST_F(Live, AFeatureThatIsNotAskedForTakesNoPart) {
  options.features.push_back(std::make_unique<FaultsFeature>());
  ASSERT_NO_FATAL_FAILURE(start({}, {"sh", "-c", "exit $FAULTS_STATUS"}));

  EXPECT_EQ(finish(), 0);
  EXPECT_EQ(run->events().size(), 1U);
  EXPECT_THAT(err.text(), ::testing::Not(HasSubstr("faults")));
}

TEST_F(Live, RecordsComeByTimeWhenOrderIsNeeded) {
  options.needs_order = true;
  ASSERT_NO_FATAL_FAILURE(start({}));
  sample(0, 20);
  sample(1, 10);
  sample(1, 30);
  finish();

  EXPECT_THAT(sample_times(), ElementsAre(10, 20, 30));
}

TEST_F(Live, ASinkThatFailsEndsTheRunBeforeItsWorkload) {
  sink.answer = fail("the disk is full");
  ASSERT_NO_FATAL_FAILURE(start({}, {"sleep", "100"}));
  while (run->wait({}).value()) {
  }

  EXPECT_FALSE(run->workload()->has_ended());
  const Result<> stopped = run->stop();
  ASSERT_FALSE(stopped);
  EXPECT_EQ(stopped.error().what, "the disk is full");
}

TEST_F(Live, StackCopiesBecomeCallChains) {
  options.stacks.is_wanted = true;
  ASSERT_NO_FATAL_FAILURE(start({}));

  EXPECT_TRUE(run->session().events()[0].attr.samples(perfdata::sample_field::stack_user));
  EXPECT_FALSE(run->events()[0].attr.samples(perfdata::sample_field::stack_user));
}

TEST_F(Live, TwoSwitchesBecomeOneWait) {
  ASSERT_NO_FATAL_FAILURE(start({"--off-cpu"}));
  const uint64_t now = std::chrono::nanoseconds(Supervisor::Clock::now().time_since_epoch()).count();
  put(perfdata::SwitchRecord{.is_out = true, .is_preempted = true}, now - 500);
  put(perfdata::SwitchRecord{}, now);
  finish();

  EXPECT_THAT(received(RecordType::context_switch), IsEmpty());
  const std::vector<perfdata::Record> samples = received(RecordType::sample);
  ASSERT_EQ(samples.size(), 1U);
  const uint32_t event = run->events().index_of(samples[0]);
  EXPECT_TRUE(perfdata::is_wait_event(run->events()[event]));
  perfdata::Sample wait;
  ASSERT_TRUE(run->events().layout(event).decode(samples[0], wait));
  EXPECT_EQ(wait.period, 500U);
  EXPECT_EQ(perfdata::decode_waker(wait).kind, perfdata::Waker::Kind::preempted);
}

TEST_F(Live, TheWorkloadHasItsCommandLineHoweverSoonItEnds) {
  ASSERT_NO_FATAL_FAILURE(start({"--cmdline"}, {"true", "secret"}));
  put(perfdata::CommRecord{run->workload_pid(), run->workload_pid(), "true", true}, 10);
  finish();

  const std::vector<perfdata::Record> extensions = received(RecordType::event_type);
  ASSERT_EQ(extensions.size(), 1U);
  EXPECT_EQ(perfdata::decode_command_line(extensions[0]).value().words, std::string_view("true\0secret\0", 12));
}

TEST_F(Live, TimeWithoutSamplesIsRecordedAndExplained) {
  options.is_recorded = true;
  kernel.count = [](const testing::FakeEvent&) { return testing::FakeCount{.value = 500'000'000}; };
  ASSERT_NO_FATAL_FAILURE(start({}));
  finish();

  const std::vector<perfdata::Record> extensions = received(RecordType::event_type);
  ASSERT_FALSE(extensions.empty());
  EXPECT_EQ(perfdata::decode_unsampled(extensions[0]).value().share(), 1);
  EXPECT_THAT(err.text(), HasSubstr("of CPU time (100%) has no samples"));
  EXPECT_TRUE(totals.has_explained_silence);
}

TEST_F(Live, JitSetsTheSwitchesOfRuntimes) {
  ASSERT_NO_FATAL_FAILURE(start({"--jit"}, {"sh", "-c", "exit $DOTNET_PerfMapEnabled"}));

  EXPECT_EQ(finish(), 1);
  EXPECT_EQ(run->events()[0].attr.clockid, CLOCK_MONOTONIC);
}

TEST_F(Live, ACpuThatComesOnlineIsSampledWhenAllAre) {
  options.names_code = false;
  ASSERT_NO_FATAL_FAILURE(start({}, {}));
  kernel.online_cpus = "0-2\n";
  ASSERT_TRUE(run->wait({}, Supervisor::Clock::now()).value());
  ASSERT_TRUE(kernel.rings.contains(2)) << err.text();
  sample(2, 10);
  finish();

  EXPECT_THAT(sample_times(), ElementsAre(10));
}

TEST_F(Live, ACpuThatComesOnlineIsWarnedOfForACommand) {
  ASSERT_NO_FATAL_FAILURE(start({}, {"sleep", "100"}));
  kernel.online_cpus = "0-2\n";
  ASSERT_TRUE(run->wait({}, Supervisor::Clock::now()).value());

  EXPECT_THAT(err.text(), HasSubstr("CPU 2 came online"));
}

}  // namespace
}  // namespace sonde::capture
