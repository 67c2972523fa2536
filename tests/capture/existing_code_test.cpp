#include <fcntl.h>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "capture/files/sampled_files.h"
#include "capture/targets/existing_tasks.h"
#include "support/machines.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::capture {
namespace {

using ::testing::ElementsAre;

// Its /proc is a folder.
class KernelWithProcFolder : public testing::FakeKernel {
 public:
  KernelWithProcFolder() : FakeKernel(testing::machines::skylake()) {}

  kernel::SysResult<std::string> read_file(const std::string& path) override {
    return sonde::read_file(root.path() + path).map_error([](const Error&) { return ENOENT; });
  }
  kernel::SysResult<UniqueFd> open_folder(const std::string& path) override {
    return UniqueFd(::open((root.path() + path).c_str(), O_RDONLY | O_CLOEXEC));
  }

  testing::Sandbox root;
};

const perfdata::SampleLayout& timer_layout() {
  static const perfdata::SampleLayout layout(testing::timer_event().attr);
  return layout;
}

std::vector<std::string> maps_in(ByteSpan records) {
  std::vector<std::string> maps;
  perfdata::for_each_record(records, [&maps](perfdata::Record record) {
    const auto decoded = perfdata::decode_side_band(record, timer_layout());
    if (const auto* map = std::get_if<perfdata::MmapRecord>(&*decoded)) {
      maps.push_back(fmt::format("{:x}+{:x}@{:x} {}", map->start, map->length, map->file_offset, map->path));
    }
  });
  return maps;
}

TEST(TaskDescriber, DescribesCodeAlsoWhereItWasMovedOntoAnonymousPages) {
  KernelWithProcFolder kernel;
  kernel.root.write("proc/7/status", "Name:\tdb\nTgid:\t7\nPPid:\t1\n");
  kernel.root.write("proc/7/task/7/comm", "db\n");
  kernel.root.write("proc/7/maps",
                    "400000-600000 r--p 00000000 fd:01 12     /opt/my db (deleted)\n"
                    "600000-a00000 r-xp 00000000 00:00 0 \n"
                    "a00000-a10000 r-xp 00600000 fd:01 12     /opt/my db (deleted)\n"
                    "a10000-a20000 rwxp 00000000 00:00 0 \n"
                    "a20000-a30000 r-xp 00001000 fd:01 13     /lib/libc.so\n");
  Bytes records;

  ASSERT_TRUE(TaskDescriber(kernel, {}, timer_layout()).describe_process(7, {}, records));

  EXPECT_THAT(maps_in(records),
              ElementsAre("600000+400000@200000 /opt/my db (deleted)", "a00000+10000@600000 /opt/my db (deleted)",
                          "a10000+10000@0 //anon", "a20000+10000@1000 /lib/libc.so"));
}

TEST(KernelMaps, FindTheTextAfterPerCpuSymbolsAndKeepModulesApart) {
  KernelWithProcFolder kernel;
  std::string symbols;
  for (int i = 0; i < 500; ++i) symbols += fmt::format("{:016x} A per_cpu_{}\n", i, i);
  kernel.root.write("proc/kallsyms", symbols + "ffffffff9a000000 T _stext\nffffffff9a000000 T _text\n");
  kernel.root.write("proc/iomem", "  01000000-01ffffff : Kernel code\n  02800000-029fffff : Kernel bss\n");
  kernel.root.write("proc/modules",
                    "late 4096 0 - Live 0xffffffffc0002000 (OE)\nearly 65536 1 late, Live 0xffffffffc0000000\n");
  Bytes records;

  ASSERT_TRUE(describe_kernel(kernel, timer_layout(), records));

  EXPECT_THAT(maps_in(records), ElementsAre("ffffffff9a000000+1a00000@ffffffff9a000000 [kernel.kallsyms]_text",
                                            "ffffffffc0000000+2000@0 [early]", "ffffffffc0002000+1000@0 [late]"));
}

TEST(KernelMaps, AreLeftOutWhenAddressesAreHidden) {
  KernelWithProcFolder kernel;
  kernel.root.write("proc/kallsyms", "0000000000000000 T _text\n");
  Bytes records;

  EXPECT_FALSE(describe_kernel(kernel, timer_layout(), records));
  EXPECT_TRUE(records.empty());
}

TEST(SampledFiles, CountCallersAndMappingsThatComeAfterTheirSamples) {
  SampledFiles files;
  files.add_mapping({.start = 0x10000, .length = 0x1000, .path = "/caller"});
  files.add_mapping({.start = 0x11000, .length = 0x1000, .path = "/idle"});
  const std::vector<uint64_t> chain = {perfdata::chain_marker::user, 0x10fff};
  perfdata::Sample sample;
  sample.ip = 0x12000;
  sample.callchain = perfdata::Packed(chain);
  files.add_sample(sample);
  files.end_round();
  files.add_mapping({.start = 0x12000, .length = 0x1000, .path = "/late"});

  const auto named = [](const char* path) { return ::testing::Field(&perfdata::BuildIdEntry::path, path); };
  EXPECT_THAT(files.files(SampledFiles::Which::sampled), ElementsAre(named("/caller"), named("/late")));
}

}  // namespace
}  // namespace sonde::capture
