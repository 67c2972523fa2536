// Recording a hardware trace, on a modelled kernel whose CPU has written one as soon as it has a buffer.
#include <linux/perf_event.h>

#include "support/machines.h"
#include "support/recording_fixture.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class TracingKernel : public FakeKernel {
 public:
  TracingKernel(FakeMachine machine, std::string trace) : FakeKernel(std::move(machine)), trace_(std::move(trace)) {}

  // The first CPU's trace wraps around the end of its area.
  kernel::SysResult<std::span<std::byte>> map_trace_area(int fd, size_t offset, size_t size,
                                                         bool is_read_only) override {
    return FakeKernel::map_trace_area(fd, offset, size, is_read_only).map([&](std::span<std::byte> area) {
      auto& page = *reinterpret_cast<perf_event_mmap_page*>(ring_of(fd).data());
      page.cap_user_time_zero = page.time_mult = 1;
      if (event(fd).place.cpu > 0) return area;
      page.aux_head = page.aux_tail = size - 5;
      for (const char byte : trace_) area[page.aux_head++ % size] = static_cast<std::byte>(byte);
      traced = event(fd).attr;
      area_bytes = size;
      return area;
    });
  }

  perfdata::Attr traced;
  size_t area_bytes = 0;

 private:
  std::string trace_;
};

class TraceRecording : public ::testing::Test, protected Sandbox {
 protected:
  Outcome record(FakeKernel& kernel, std::vector<std::string> words, const std::string& script = "") const {
    words.insert(words.end(), {"-N", "-o", path("perf.data"), "sh", "-c", script});
    return run_in_process(kernel, std::move(words));
  }
};

TEST_F(TraceRecording, OfSpeIsDecodedByBothTools) {
  using namespace std::string_literals;
  const std::string load = "\xb0\x10\x20\0\0\0\0\0\x80\x49\0\x52\x0c\0\x71\x09\0\0\0\0\0\0\0"s;
  for (const char* compression : {"-q", "-z"}) {
    TracingKernel kernel(machines::arm64(), load);
    ASSERT_EQ(record(kernel, {"mem", "record", compression}).status, 0);
    EXPECT_EQ(kernel.traced.config, 1 | 3ULL << 33);
    EXPECT_EQ(kernel.traced.sample_period, 4096);
    for (const char* reader : {"sonde", "perf"})
      EXPECT_EQ(must(fmt::format("{} script -i perf.data --itrace=f -F event,ip | xargs", reader)),
                "l1d-miss: 2010 l1d-access: 2010\n");
  }
}

TEST_F(TraceRecording, OfIntelPtHasTheCpusSettings) {
  TracingKernel kernel(machines::skylake_with_trace(), "\x19time..!");
  const Outcome outcome = record(kernel, {"record", "-e", "intel_pt/cyc/u", "-m,256K"});
  EXPECT_THAT(outcome.err, HasSubstr("wrote a hardware trace"));
  EXPECT_EQ(kernel.traced.config, 0x300e603);
  EXPECT_EQ(kernel.area_bytes, 256 << 10);
  EXPECT_THAT(must("perf script -D -i perf.data --no-itrace; perf evlist -v -i perf.data"),
              HasSubstr("context_switch: 1"));
  EXPECT_THAT(must("perf report -D -i perf.data | tr -s ' '"),
              AllOf(HasSubstr("TSC:CTC numerator 100\n"), HasSubstr("MTC freq bits 0x3c000\n"),
                    HasSubstr("TSC 0x212e2e656d6974")));
}

TEST_F(TraceRecording, AsASnapshotHasTheOldestBytesFirst) {
  TracingKernel kernel(machines::skylake_with_trace(), "\x19time..!");
  ASSERT_EQ(record(kernel, {"record", "-e", "intel_pt//u", "-m,64K", "-Se"}).status, 0);
  EXPECT_THAT(must("perf report -D -i perf.data | tr -s ' '"),
              AllOf(HasSubstr("Snapshot mode 1\n"), HasSubstr("TSC 0x212e2e656d6974")));
  EXPECT_THAT(record(kernel, {"record", "-S"}).err, HasSubstr("use --overwrite"));
}

TEST_F(TraceRecording, AsASnapshotIsTakenOnlyWhenAskedFor) {
  must("mkfifo commands answers");
  const std::string control = fmt::format("fifo:{},{}", path("commands"), path("answers"));
  const std::string asking = fmt::format("echo snapshot >{}; read answer <{}", path("commands"), path("answers"));
  for (const std::string& script : {asking, std::string()}) {
    TracingKernel kernel(machines::skylake_with_trace(), "\x19time..!");
    ASSERT_EQ(record(kernel, {"record", "-e", "intel_pt//u", "-m,64K", "-S", "--control", control}, script).status, 0);
    EXPECT_EQ(must("perf report -D -i perf.data").find("TSC 0x212e2e656d6974") == std::string::npos, script.empty());
  }
}

TEST_F(TraceRecording, OfCoreSightHasTheSinkAndTheTracersRegisters) {
  TracingKernel kernel(machines::arm64_with_coresight(), "trace");
  const Outcome outcome = record(kernel, {"record", "-e", "cs_etm/@tmc_etr0/u"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(kernel.traced.config2, 0xa6509eae);
  EXPECT_EQ(kernel.traced.config, 1 << 14 | 1 << 28);
  EXPECT_THAT(must("perf report -D -i perf.data 2>&1 | tr -s ' \t' ' '"),
              AllOf(HasSubstr("TRCCONFIGR 840\n"), HasSubstr("TRCIDR1 4100f403\n")));
  EXPECT_THAT(record(kernel, {"record", "-e", "cs_etm/@none/u"}).err, HasSubstr("no such sink"));
}

TEST_F(TraceRecording, FitsIntoTheMemoryThatMayBeLocked) {
  TracingKernel kernel(machines::skylake_with_trace().with_user(2), "");
  EXPECT_EQ(record(kernel, {"record", "-e", "intel_pt//u"}).status, 0);
  EXPECT_THAT(record(kernel, {"record", "-e", "intel_pt//u", "-m,64M"}).err, HasSubstr("ulimit -l"));
  EXPECT_THAT(record(kernel, {"record", "-e", "intel_pt//u", "-g"}).err, HasSubstr("--itrace=ig"));
  EXPECT_THAT(record(kernel, {"record", "-e", "intel_pt//u", "--switch-output"}).err, HasSubstr("one whole file"));
}

}  // namespace
}  // namespace sonde::testing
