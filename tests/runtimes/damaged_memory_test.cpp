// Each runtime's reader on a real process, of whose memory it is given a version that is now and then wrong.
#include <csignal>
#include <random>
#include <thread>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "capture/live_run.h"
#include "installed_node.h"
#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::runtimes {
namespace {

class DamagedMemory : public ProcessMemory {
 public:
  DamagedMemory(std::unique_ptr<ProcessMemory> real, unsigned one_in, std::atomic<size_t>& damaged)
      : real_(std::move(real)), one_in_(one_in), random_(one_in), damaged_(damaged) {}

  size_t read_some(uint64_t address, std::span<std::byte> into) const override {
    const size_t size = real_->read_some(address, into);
    if (size == 0 || random_() % one_in_ != 0) return size;
    ++damaged_;
    const size_t at = random_() % size;
    const std::array<uint64_t, 4> words = {0, UINT64_MAX, address, random_()};
    switch (random_() % 3) {
      case 0:
        return at;
      case 1:
        into[at] ^= std::byte{1} << random_() % 8;
        return size;
      default:
        std::memcpy(&into[at / 8 * 8], &words.at(random_() % words.size()), std::min<size_t>(8, size - at / 8 * 8));
        return size;
    }
  }

 private:
  std::unique_ptr<ProcessMemory> real_;
  unsigned one_in_;
  mutable std::mt19937_64 random_;
  std::atomic<size_t>& damaged_;
};

class CountingSink : public stream::RecordSink {
 public:
  Result<> write(const stream::Chunk& chunk) override {
    perfdata::for_each_record(
        *chunk, [&](perfdata::Record record) { samples += record.type() == perfdata::RecordType::sample; });
    return {};
  }
  Result<> end_round(double) override { return {}; }
  Result<> finish() override { return {}; }

  std::atomic<size_t> samples = 0;
};

Result<> sample_with_damage(int pid, unsigned one_in, std::atomic<size_t>& damaged) {
  Output said;
  Notes notes(said);
  capture::LiveOptions options;
  options.target.pids = {pid};
  options.stacks.is_wanted = true;
  options.session.sampling.bpf_events = false;
  const auto open = [&](int32_t process) -> Result<std::unique_ptr<ProcessMemory>> {
    auto real = SONDE_TRY(ProcessMemory::open(process));
    return real ? std::make_unique<DamagedMemory>(std::move(real), one_in, damaged) : nullptr;
  };
  CountingSink sink;
  const auto kernel = kernel::make_real_kernel();
  capture::LiveRun run(options, {*kernel, notes, {}, "1", open});
  SONDE_TRY(run.prepare());
  SONDE_TRY(run.open());
  SONDE_TRY(run.start(sink));
  for (int waits = 0; sink.samples < 100 && waits < 3000; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  SONDE_TRY(run.stop());
  return sink.samples < 100 ? fail("too few samples came") : Result<>();
}

class Damage : public ::testing::TestWithParam<const char*> {};

TEST_P(Damage, NeitherCrashesNorHangsTheRecorder) {
  if (!testing::may_use_bpf()) GTEST_SKIP() << "needs the right to use BPF";
  if (std::string_view(GetParam()).starts_with("node") && !testing::has_readable_node())
    GTEST_SKIP() << "needs Node.js 20, 22 or 24";
  const testing::Sandbox sandbox;
  const int pid = std::stoi(sandbox.must(fmt::format(R"(cp $PROGRAMS/runtimes/?lternate.* .
    {} 100 >ready 2>&1 & until [[ -s ready ]]; do sleep 0.05; done; echo $!)",
                                                     GetParam())));
  std::atomic<size_t> damaged = 0;
  for (const unsigned one_in : {3, 17, 101, 1009}) {
    const Result<> sampled = sample_with_damage(pid, one_in, damaged);
    EXPECT_TRUE(sampled) << sampled.error().summary();
  }
  ::kill(pid, SIGKILL);
  EXPECT_GT(damaged, 0);
}

INSTANTIATE_TEST_SUITE_P(Runtimes, Damage,
                         ::testing::Values("/usr/bin/python3 alternate.py", "java Alternate.java", "node alternate.js",
                                           "/usr/bin/ruby alternate.rb", "/usr/bin/php alternate.php"),
                         [](const auto& info) { return std::string(std::strrchr(info.param, '.') + 1); });

}  // namespace
}  // namespace sonde::runtimes
