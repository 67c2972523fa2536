// Keeping a kernel in the build-id cache, on a modelled machine whose kernel is a small program.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/file.h"
#include "image/elf/elf_file.h"
#include "support/machines.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class KeptKernel : public ::testing::Test, protected Sandbox {
 protected:
  KeptKernel() {
    write("kernel.s", R"(.globl _text, _stext, _etext, idle, tick
      _text: _stext: .type idle, @function; idle: .fill 16, 4, 0; .size idle, 64
      .type tick, @function; tick: .fill 16, 4, 0; .size tick, 64
      _etext:)");
    must(R"(mkdir proc; cc -nostdlib -static -Wl,--build-id,-eidle,-Ttext=0x800000 kernel.s -o vmlinux
      cp vmlinux proc/kcore; nm -n vmlinux >proc/kallsyms)");
    const auto file = image::ElfFile::open(path("vmlinux")).value();
    machine.files["/sys/kernel/notes"] = as_text(file->contents(".note.gnu.build-id"));

    // Of another boot, at which the kernel lay elsewhere.
    constexpr uint64_t start = 0xffffffff81000000;
    RecordingBuilder built;
    built.add(perfdata::MmapRecord{.cpu_mode = perfdata::CpuMode::kernel,
                                   .pid = -1,
                                   .start = start,
                                   .length = 0x1000,
                                   .file_offset = start,
                                   .path = "[kernel.kallsyms]_text",
                                   .build_id = file->build_id()},
              {});
    perfdata::Sample sample{{.pid = 7, .tid = 7, .time = 1, .cpu = 0},
                            static_cast<uint16_t>(perfdata::CpuMode::kernel),
                            start + 0x48,
                            0,
                            1};
    built.add(sample).write(path("perf.data"));
  }

  Outcome on_machine(std::vector<std::string> words) const {
    FakeKernel kernel(machine);
    words.insert(words.begin(), {"--buildid-dir", path(".debug")});
    return run_in_process(kernel, std::move(words));
  }

  FakeMachine machine = machines::virtual_machine();
};

TEST_F(KeptKernel, CanBeAnnotatedFromItsCopiedCode) {
  const Outcome kept = on_machine({"buildid-cache", "--kcore", path("proc/kcore")});
  ASSERT_EQ(kept.status, 0) << kept.err;
  must("rm -r vmlinux proc");
  EXPECT_THAT(must("sonde annotate -i perf.data --stdio"), AllOf(HasSubstr("tick"), HasSubstr("100.00")));
  EXPECT_THAT(on_machine({"buildid-cache", "--kcore", path("missing")}).err,
              HasSubstr("cannot keep the kernel's code"));
}

TEST_F(KeptKernel, IsFoundAsAVmlinuxUnlessThatIsIgnored) {
  const auto record = [&](std::string vmlinux) {
    return on_machine({"record", "--vmlinux", std::move(vmlinux), "-e", "no-such-event", "true"}).err;
  };
  EXPECT_THAT(record("/bin/true"), HasSubstr("not the build that runs"));
  EXPECT_THAT(record(path("vmlinux")), HasSubstr("no-such-event"));
  must("rm vmlinux");
  EXPECT_THAT(must("sonde script -i perf.data -F ip,sym,dso --show-kernel-path"),
              AllOf(HasSubstr(" tick (/"), HasSubstr("/elf)")));
  EXPECT_THAT(must("sonde script -i perf.data -F ip,sym --ignore-vmlinux"), Not(HasSubstr("tick")));
}

}  // namespace
}  // namespace sonde::testing
