// What is read from procfs, sysfs and tracefs.
#include <gmock/gmock.h>

#include "kernel/dynamic_events.h"
#include "kernel/machine.h"
#include "kernel/process_status.h"
#include "kernel/symbols.h"
#include "support/fake_kernel.h"

namespace sonde::kernel {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

// Has these files and no others.
class KernelOfFiles : public testing::FakeKernel {
 public:
  KernelOfFiles(std::initializer_list<std::pair<const std::string, std::string>> given)
      : FakeKernel({}), files(given) {}

  SysResult<std::string> read_file(const std::string& path) override {
    if (!files.contains(path)) return tl::unexpected(ENOENT);
    return files.at(path);
  }
  SysResult<UniqueFd> open_folder(const std::string& path) override {
    if (path == forbidden) return tl::unexpected(EACCES);
    const auto within = files.lower_bound(path + "/");
    if (within == files.end() || !within->first.starts_with(path + "/")) return tl::unexpected(ENOENT);
    return UniqueFd();
  }

  std::map<std::string, std::string> files;
  std::string forbidden;
};

TEST(MachineFiles, OnlineCpusComeFromProcWhereSysIsHidden) {
  KernelOfFiles kernel{{"/proc/stat", "cpu  9 9\ncpu0 4 4\ncpu3 5 5\nintr 1\n"}};
  EXPECT_THAT(online_cpus(kernel), ElementsAre(0, 3));
  kernel.files["/sys/devices/system/cpu/online"] = "0-1,4\n";
  EXPECT_THAT(online_cpus(kernel), ElementsAre(0, 1, 4));
}

TEST(MachineFiles, CpusGetTheirNodeAndUnknownIdsBecomeZero) {
  KernelOfFiles kernel{{"/sys/devices/system/cpu/online", "0,2\n"},
                       {"/sys/devices/system/cpu/cpu0/topology/die_id", "-1\n"},
                       {"/sys/devices/system/cpu/cpu2/topology/physical_package_id", "1\n"},
                       {"/sys/devices/system/cpu/cpu2/topology/core_id", "8\n"},
                       {"/sys/devices/system/node/online", "0,3\n"},
                       {"/sys/devices/system/node/node3/cpulist", "1-2\n"}};
  EXPECT_THAT(read_cpu_places(kernel), ElementsAre(Pair(0, FieldsAre(0, 0, 0, 0)), Pair(2, FieldsAre(1, 0, 8, 3))));
}

TEST(MachineFiles, TracefsIsFoundUnderDebugfs) {
  KernelOfFiles kernel{{"/proc/mounts", "none /dbg debugfs rw 0 0\n"}, {"/dbg/tracing/events/sched/switch/id", "7\n"}};
  EXPECT_EQ(find_tracefs(kernel).value_or(""), "/dbg/tracing");
  EXPECT_TRUE(has_tracepoint(kernel, "sched:switch").value_or(false));
  EXPECT_FALSE(has_tracepoint(kernel, "sched:other").value_or(true));
}

TEST(MachineFiles, TracefsThatIsAbsentOrForbiddenGetsItsOwnRemedy) {
  KernelOfFiles kernel{};
  EXPECT_THAT(find_tracefs(kernel).error().remedy, HasSubstr("mount -t tracefs"));
  kernel.forbidden = "/sys/kernel/tracing/events";
  EXPECT_THAT(find_tracefs(kernel).error().remedy, HasSubstr("remount,mode=750"));
}

TEST(MachineFiles, TheCgroupHierarchyWithPerfEventWinsOverTheUnifiedOne) {
  KernelOfFiles kernel{{"/proc/mounts", "c /unified cgroup2 rw 0 0\nc /cpu cgroup rw,cpu 0 0\n"}};
  EXPECT_EQ(find_cgroup_root(kernel).value_or(""), "/unified");
  kernel.files["/proc/mounts"] += "c /perf cgroup rw,perf_event 0 0\n";
  EXPECT_EQ(find_cgroup_root(kernel).value_or(""), "/perf");
}

TEST(ProcessStatus, CapabilitiesDoNotCountWithinAUserNamespace) {
  KernelOfFiles kernel{{"/proc/self/status", "CapPrm:\tffffffffff\nCapEff:\t0000000400000000\n"},
                       {"/proc/self/uid_map", "0 0 4294967295\n"}};
  EXPECT_TRUE(has_capability(kernel, Capability::syslog));
  EXPECT_FALSE(has_capability(kernel, Capability::admin));
  kernel.files["/proc/self/uid_map"] = "0 1000 1\n";
  EXPECT_FALSE(has_capability(kernel, Capability::syslog));
}

TEST(KernelSymbols, EachEndsAtTheNextOfItsModuleOrAtItsPage) {
  EXPECT_THAT(list_symbols("1040 T second\n1000 T first\n1000 t alias\nnonsense\n5010 t driver\t[ext4]\n"),
              ElementsAre(FieldsAre(0x1000, 0x1040, "first", ""), FieldsAre(0x1000, 0x1040, "alias", ""),
                          FieldsAre(0x1040, 0x2000, "second", ""), FieldsAre(0x5010, 0x6000, "driver", "ext4")));
}

TEST(KernelSymbols, ModulesWithHiddenAddressesAreLeftOut) {
  KernelOfFiles kernel{{"/proc/modules", "nf_nat 4096 1 a,b, Live 0xffff1000\nloop 8192 0 - Live 0x00000000\n"}};
  EXPECT_THAT(modules_by_address(kernel), ElementsAre(Pair(0xffff1000, FieldsAre("nf_nat", 4096))));
  EXPECT_EQ(module_name_of("kernel/net/nf-nat.ko.xz"), "nf_nat");
}

TEST(KernelSymbols, TheRemedyForHiddenAddressesNamesOnlyTheSettingsInTheWay) {
  KernelOfFiles kernel{{"/proc/sys/kernel/kptr_restrict", "1\n"}, {"/proc/sys/kernel/perf_event_paranoid", "1\n"}};
  EXPECT_EQ(explain_hidden_addresses(kernel).command, "sysctl -w kernel.kptr_restrict=0");
  kernel.files["/proc/sys/kernel/kptr_restrict"] = "0\n";
  EXPECT_THAT(explain_hidden_addresses(kernel), FieldsAre(HasSubstr("container"), ""));
}

TEST(DynamicEventList, GivesBackTheDefinitionsAndKnowsAMissingKind) {
  KernelOfFiles kernel{{"/sys/kernel/tracing/events/enable", "0\n"},
                       {"/sys/kernel/tracing/kprobe_events", "p:probe/a _text+16 n=%dx:u64\nr10:probe/b vfs_read\n"}};
  const auto events = DynamicEvents::open(kernel);
  ASSERT_TRUE(events);
  const auto listed = events->list(DynamicKind::kprobe).value();
  ASSERT_EQ(listed.size(), 2U);
  EXPECT_EQ(listed[0].definition(), "p:probe/a _text+16 n=%dx:u64");
  EXPECT_EQ(listed[1].definition(), "r:probe/b vfs_read");
  EXPECT_FALSE(events->supports(DynamicKind::uprobe));
  EXPECT_THAT(events->list(DynamicKind::uprobe).value(), IsEmpty());
  EXPECT_THAT(events->add({.kind = DynamicKind::uprobe, .group = "g", .name = "n", .place = "/a:0x1"}).error().why,
              HasSubstr("CONFIG_UPROBE_EVENTS"));
}

}  // namespace
}  // namespace sonde::kernel
