#include "features/doctor/diagnosis.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/fake_bpf.h"
#include "support/machines.h"
#include "support/sandbox.h"

namespace sonde::features {
namespace {

using testing::FakeMachine;
using ::testing::HasSubstr;
using ::testing::Not;
namespace machines = testing::machines;

// Also models the process that asks, which FakeKernel leaves real.
class Patient : public testing::FakeKernel {
 public:
  explicit Patient(FakeMachine machine) : FakeKernel(std::move(machine)) {
    const bool is_root = this->machine().is_privileged;
    uid = is_root ? 0 : 1000;
    bpf.refusal = is_root ? 0 : EPERM;
    set_status(is_root ? "1ffffffffff" : "0", 0);
    files["/proc/self/uid_map"] = "0 0 4294967295\n";
    files["/sys/kernel/btf/vmlinux"] = files["/sys/kernel/tracing/kprobe_events"] =
        files["/sys/kernel/tracing/uprobe_events"] = "";
    show_addresses(is_root || this->machine().paranoid <= 1);
  }

  void set_status(std::string_view capabilities, int seccomp) {
    files["/proc/self/status"] = fmt::format("CapEff:\t{}\nSeccomp:\t{}\n", capabilities, seccomp);
  }
  void show_addresses(bool shown) {
    std::string& text = files["/proc/kallsyms"] = "";
    for (const auto& [address, rest] :
         std::initializer_list<std::pair<uint64_t, const char*>>{{0, "A fixed_percpu_data"},
                                                                 {0xffffffff81000000, "T _text"},
                                                                 {0xffffffff81000000, "T startup"},
                                                                 {0xffffffff81000100, "t helper"},
                                                                 {0xffffffff81000180, "t parse.isra.0"},
                                                                 {0xffffffff81000200, "R banner"},
                                                                 {0xffffffffc0001040, "t helper\t[fuse]"},
                                                                 {0xffffffffc0001000, "t fuse_lookup\t[fuse]"}}) {
      text += fmt::format("{:016x} {}\n", shown ? address : 0, rest);
    }
    files["/proc/modules"] = fmt::format("fuse 8192 0 - Live {:#x}\n", shown ? 0xffffffffc0001000 : 0);
  }

  kernel::SysResult<std::string> read_file(const std::string& path) override {
    return files.contains(path) ? files.at(path) : FakeKernel::read_file(path);
  }
  kernel::SysResult<std::string> read_link(const std::string& path) override {
    if (path == "/proc/self/ns/pid") return pid_namespace;
    return tl::unexpected(EINVAL);
  }
  kernel::SysResult<std::vector<std::string>> list_folder(const std::string& path) override {
    if (path == "/sys/kernel/btf") return std::vector<std::string>{"vmlinux"};
    if (tracefs_error != 0 && path.starts_with("/sys/kernel/tracing")) return tl::unexpected(tracefs_error);
    return FakeKernel::list_folder(path);
  }
  kernel::SysResult<UniqueFd> open_event(const perfdata::Attr& attr, const kernel::EventTarget& place) override {
    EXPECT_TRUE(attr.disabled);
    return open_error != 0 ? tl::unexpected(open_error) : FakeKernel::open_event(attr, place);
  }
  kernel::Credentials credentials() override { return {uid, machine().is_privileged, machine().is_privileged}; }

  // "STATE: TEXT; COMMAND", or "absent".
  std::string says(Topic topic) {
    constexpr const char* states[] = {"ok", "limited", "no"};
    for (const Finding& finding : diagnose(*this, bpf)) {
      if (finding.topic != topic) continue;
      return fmt::format("{}: {}; {}", states[static_cast<int>(finding.state)], finding.text, finding.command);
    }
    return "absent";
  }

  std::map<std::string, std::string> files;
  std::string pid_namespace = "pid:[4026531836]";
  uint32_t uid = 0;
  int open_error = 0;
  int tracefs_error = 0;
  testing::FakeBpf bpf;
};

auto is_ok() { return ::testing::StartsWith("ok: "); }

TEST(Doctor, FindsNothingToFixForRootOnAWholeMachine) {
  Patient kernel(machines::skylake());
  for (const Finding& finding : diagnose(kernel, kernel.bpf)) {
    EXPECT_EQ(finding.state, Finding::State::ok) << finding.text;
    EXPECT_EQ(finding.command + finding.advice, "");
  }
}

TEST(Doctor, NamesTheHighestParanoidLevelThatWouldDo) {
  const std::pair<Topic, int> needs[] = {{Topic::own_programs, 2},       {Topic::counters, 2},
                                         {Topic::kernel_code, 1},        {Topic::whole_machine, 0},
                                         {Topic::tracepoint_fields, -1}, {Topic::kernel_addresses, 1}};
  for (int level = -1; level <= 4; ++level) {
    Patient kernel(machines::skylake().with_user(level));
    for (const auto& [topic, needed] : needs) {
      if (level <= needed) {
        EXPECT_THAT(kernel.says(topic), is_ok()) << level;
      } else {
        EXPECT_THAT(kernel.says(topic),
                    ::testing::MatchesRegex(fmt::format(
                        "no: kernel.perf_event_paranoid is {}.*; sudo sysctl -w kernel.perf_event_paranoid={}", level,
                        needed)));
      }
    }
    EXPECT_EQ(kernel.says(Topic::kprobes), "no: only root may add probes; sudo sonde ...");
  }
}

TEST(Doctor, DescribesTheCountersOfEachMachine) {
  for (const FakeMachine& machine : machines::all()) {
    Patient kernel(machine);
    const bool has_counters = std::ranges::any_of(machine.pmus, &testing::FakePmu::is_core);
    EXPECT_THAT(kernel.says(Topic::counters), HasSubstr(has_counters ? "ok: cycles" : "no hardware counters"))
        << machine.name;
    EXPECT_EQ(kernel.says(Topic::branch_records) == "absent", !has_counters) << machine.name;
  }
  EXPECT_THAT(Patient(machines::alder_lake()).says(Topic::counters),
              ::testing::AllOf(HasSubstr("cpu_core"), HasSubstr("cpu_atom")));
  EXPECT_THAT(Patient(machines::zen()).says(Topic::precise_samples), HasSubstr("IBS"));
}

TEST(Doctor, GivesTheCommandForEachObstacle) {
  struct Case {
    bool as_root;
    void (*spoil)(Patient&);
    Topic topic;
    std::string ending;
  };
  const Case cases[] = {
      {true, [](Patient& k) { k.files["/proc/sys/kernel/kptr_restrict"] = "2", k.show_addresses(false); },
       Topic::kernel_addresses, "even from root; sysctl -w kernel.kptr_restrict=1"},
      {false, [](Patient& k) { k.files["/proc/sys/kernel/kptr_restrict"] = "1"; }, Topic::kernel_addresses,
       "; sudo sysctl -w kernel.kptr_restrict=0 kernel.perf_event_paranoid=1"},
      {true, [](Patient& k) { k.tracefs_error = ENOENT; }, Topic::tracefs,
       "not mounted; mount -t tracefs nodev /sys/kernel/tracing"},
      {true, [](Patient& k) { k.tracefs_error = ENOENT; }, Topic::uprobes,
       "; mount -t tracefs nodev /sys/kernel/tracing"},
      {false, [](Patient& k) { k.tracefs_error = EACCES; }, Topic::tracefs,
       fmt::format("; sudo mount -o remount,mode=750,gid={} /sys/kernel/tracing", ::getegid())},
      {true, [](Patient& k) { k.files.erase("/sys/kernel/tracing/kprobe_events"); }, Topic::kprobes,
       "has no kprobes; "},
      {true, [](Patient& k) { k.files["/sys/kernel/security/lockdown"] = "none integrity [confidentiality]"; },
       Topic::kprobes, "locked down; "},
      {true, [](Patient& k) { k.files["/proc/sys/net/core/bpf_jit_enable"] = "0"; }, Topic::bpf_programs,
       "; sysctl -w net.core.bpf_jit_enable=1"},
      {true, [](Patient& k) { k.bpf.refusal = ENOSYS; }, Topic::bpf_programs, "has no BPF; "},
      {true, [](Patient& k) { k.files["/proc/sys/kernel/nmi_watchdog"] = "1"; }, Topic::counters,
       "; sysctl -w kernel.nmi_watchdog=0"},
      {true, [](Patient& k) { k.files["/proc/sys/kernel/perf_event_max_sample_rate"] = "750"; }, Topic::sample_rate,
       "; sysctl -w kernel.perf_event_max_sample_rate=100000"},
      {true, [](Patient& k) { k.open_error = ENOSYS; }, Topic::own_programs, "has no perf_event_open; "},
      {true, [](Patient& k) { k.open_error = EACCES; }, Topic::own_programs, "lockdown denies it; "},
  };
  for (const Case& one : cases) {
    Patient kernel(one.as_root ? machines::skylake() : machines::skylake().with_user(2));
    one.spoil(kernel);
    EXPECT_THAT(kernel.says(one.topic), ::testing::AllOf(Not(is_ok()), ::testing::EndsWith(one.ending)));
  }

  FakeMachine tight = machines::skylake().with_user(2);
  tight.locked_memory_limit = 64 << 10;
  tight.hard_file_limit = 1024;
  EXPECT_THAT(Patient(tight).says(Topic::locked_memory),
              HasSubstr("532 KB of buffers for each CPU, so -g cuts deep stacks; sudo sysctl"));
  EXPECT_THAT(Patient(tight).says(Topic::open_files),
              HasSubstr("256 threads with -p; sudo prlimit --pid $$ --nofile=16384"));
}

TEST(Doctor, SendsAContainersUserToTheHost) {
  Patient kernel(machines::virtual_machine().with_user(2));
  kernel.uid = 0;
  kernel.pid_namespace = "pid:[4026532500]";
  kernel.set_status("a80425fb", 2);
  EXPECT_THAT(kernel.says(Topic::container), HasSubstr("limited: yes"));
  EXPECT_THAT(kernel.says(Topic::kernel_code), ::testing::EndsWith("kernel.perf_event_paranoid=1  # on the host"));
  kernel.open_error = EPERM;
  EXPECT_EQ(kernel.says(Topic::own_programs),
            "no: a seccomp filter forbids perf_event_open; docker run --cap-add PERFMON ...");

  // The capabilities of a user namespace's root are worth nothing here.
  kernel.set_status("1ffffffffff", 0);
  kernel.files["/proc/self/uid_map"] = "0 1000 1\n";
  EXPECT_THAT(kernel.says(Topic::container), HasSubstr("rootless"));
  EXPECT_THAT(kernel.says(Topic::other_users), Not(is_ok()));
}

TEST(Kallsyms, GivesEachSymbolsModuleAndRange) {
  Patient kernel(machines::skylake());
  const testing::Outcome outcome = testing::run_in_process(
      kernel, {"kallsyms", "_text", "helper, banner", "0xffffffffc0001010", "parse", "fuse_lokup"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out,
            "_text: [kernel] [kernel.kallsyms] 0xffffffff81000000-0xffffffff81000100 "
            "(0xffffffff81000000-0xffffffff81000100)\n"
            "helper: [kernel] [kernel.kallsyms] 0xffffffff81000100-0xffffffff81000180 "
            "(0xffffffff81000100-0xffffffff81000180)\n"
            "helper: [fuse] [fuse] 0xffffffffc0001040-0xffffffffc0002000 (0x40-0x1000)\n"
            "banner: [kernel] [kernel.kallsyms] 0xffffffff81000200-0xffffffff81001000 "
            "(0xffffffff81000200-0xffffffff81001000)\n"
            "fuse_lookup: [fuse] [fuse] 0xffffffffc0001000-0xffffffffc0001040 (0x0-0x40)\n"
            "parse: not found\nfuse_lokup: not found\n");
  EXPECT_THAT(outcome.err, ::testing::AllOf(HasSubstr("into parse.isra.0"), HasSubstr("did you mean 'fuse_lookup'")));
  EXPECT_EQ(testing::run_in_process(kernel, {"kallsyms"}).status, 129);
}

TEST(Kallsyms, ExplainsHiddenAddresses) {
  Patient kernel(machines::skylake().with_user(2));
  const testing::Outcome outcome = testing::run_in_process(kernel, {"kallsyms", "fuse_lookup"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "fuse_lookup: [fuse] [fuse] (address hidden)\n");
  EXPECT_THAT(outcome.err, HasSubstr("sysctl -w kernel.perf_event_paranoid=1"));
}

TEST(CheckFeature, SucceedsOnlyIfAllAreBuiltIn) {
  const testing::Outcome both = testing::run_in_process({"check", "feature", "zstd, have_libdw_support"});
  EXPECT_EQ(both.status, 0);
  EXPECT_EQ(
      both.out,
      "                  zstd: [ on  ]  # HAVE_ZSTD_SUPPORT\n                 dwarf: [ on  ]  # HAVE_LIBDW_SUPPORT\n");
  const testing::Outcome quiet = testing::run_in_process({"check", "-q", "feature", "zstd,libperl"});
  EXPECT_EQ(quiet.status, 1);
  EXPECT_EQ(quiet.out + quiet.err, "");
  EXPECT_THAT(testing::run_in_process({"check", "feature", "zsdt"}).err, HasSubstr("'zstd'"));
  EXPECT_EQ(testing::run_in_process({"check", "feature"}).status, 129);
}

}  // namespace
}  // namespace sonde::features
