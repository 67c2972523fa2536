#include <fmt/format.h>

#include "base/byte_writer.h"
#include "store/build_id_cache.h"
#include "support/fake_kernel.h"
#include "support/image_fixture.h"

namespace sonde::store {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view listed_symbols =
    "ffffffff81000000 T _text\n"
    "ffffffff81000000 T startup\n"
    "ffffffff81000100 T memcpy\n"
    "ffffffff81000100 t __pi_memcpy\n"
    "ffffffff81000180 r not_code\n"
    "ffffffff81000200 T last\n"
    "ffffffffc0000080 t nat_two\t[nf_nat]\n"
    "ffffffffc0000000 t nat_one\t[nf_nat]\n";
constexpr uint64_t recorded_text = 0xffffffff9a000000;

std::string note_with(const BuildId& id) {
  Bytes note;
  ByteWriter writer(note);
  for (const uint32_t field : {4U, static_cast<uint32_t>(id.bytes().size()), 3U}) writer.write<uint32_t>(field);
  writer.write_padded_string("GNU", 4);
  writer.append(id.bytes());
  return std::string(as_text(note));
}

class KernelSearchTest : public testing::ImageFixture {
 protected:
  KernelSearchTest() {
    machine.files = {{"/proc/kallsyms", std::string(listed_symbols)},
                     {"/proc/modules", "nf_nat 4096 1 - Live 0xffffffffc0000000\n"},
                     {"/sys/kernel/notes", note_with(recorded.build_id)},
                     {"/sys/module/nf_nat/notes/.note.gnu.build-id", note_with(module.file.build_id)}};
  }

  static std::string name_or_problem(const ImageStore::Found& image, uint64_t offset) {
    if (!image) return image.error().summary() + "; " + image.error().remedy;
    return name_at(**image, (*image)->link_address(FileOffset{offset}).value());
  }
  std::string kernel_name(uint64_t into_text) {
    testing::FakeKernel running(machine);
    const auto image = ImageStore(search, notes, &running).open_kernel(recorded);
    return name_or_problem(image, raw(recorded.anchor_address) + into_text);
  }
  ImageStore::Found open_module() {
    testing::FakeKernel running(machine);
    return ImageStore(search, notes, &running).open_module(recorded, module);
  }

  testing::FakeMachine machine;
  RecordedKernel recorded{*BuildId::from_hex("11223344"), "", "_text", RuntimeAddress{recorded_text}};
  RecordedModule module{
      "[nf-nat]", {"/lib/modules/nf-nat.ko", *BuildId::from_hex("55667788")}, RuntimeAddress{0xffffffffc0500000}};
};

TEST_F(KernelSearchTest, NamesTheSameBuildWhereverItWasPlaced) {
  EXPECT_EQ(kernel_name(0x10), "startup");
  EXPECT_EQ(kernel_name(0x190), "__pi_memcpy");  // The last alias, as in perf.
  EXPECT_EQ(kernel_name(0x100000), "");
  EXPECT_EQ(said(), "");
}

TEST_F(KernelSearchTest, RefusesAnotherBuild) {
  recorded.build_id = *BuildId::from_hex("99999999");
  EXPECT_THAT(kernel_name(0), ::testing::AllOf(HasSubstr("another kernel"), HasSubstr("--kallsyms")));
}

TEST_F(KernelSearchTest, WithoutABuildIdNeedsTheSameBoot) {
  recorded.build_id = {};
  EXPECT_THAT(kernel_name(0), HasSubstr("this boot"));
  recorded.anchor_address = RuntimeAddress{0xffffffff81000000};
  EXPECT_EQ(kernel_name(0x200), "last");
  recorded.release = "3.2.0";
  EXPECT_THAT(kernel_name(0x200), HasSubstr("another kernel (3.2.0)"));
}

TEST_F(KernelSearchTest, ExplainsHiddenAddresses) {
  machine.files["/proc/kallsyms"] = "0000000000000000 T _text\n0000000000000000 T last\n";
  EXPECT_THAT(kernel_name(0), HasSubstr("kptr_restrict"));
}

TEST_F(KernelSearchTest, TakesAGivenListHoweverItWasSaved) {
  recorded.build_id = *BuildId::from_hex("99999999");
  search.kallsyms = sandbox.write("list",
                                  "\xEF\xBB\xBF"
                                  "FFFFFFFF82000000 T _text\r\n\r\nFFFFFFFF82000040 T given\r\n");
  EXPECT_EQ(kernel_name(0x41), "given");
  search.kallsyms = sandbox.write("list", "not a list\n");
  EXPECT_THAT(kernel_name(0), HasSubstr("lists no kernel symbols"));
}

TEST_F(KernelSearchTest, UsesTheKeptListOfAKernelThatNoLongerRuns) {
  recorded.build_id = *BuildId::from_hex("99999999");
  const BuildIdCache cache(search.buildid_dir);
  ASSERT_TRUE(cache.add_bytes(as_bytes(listed_symbols), kallsyms_name, recorded.build_id, CachedPart::kallsyms));
  EXPECT_EQ(kernel_name(0x200), "last");
  EXPECT_FALSE(open_module());  // In that boot it was elsewhere, and maybe another build.
  module.start = RuntimeAddress{0xffffffffc0000000};
  EXPECT_EQ(name_or_problem(open_module(), 0x84), "nat_two");
}

TEST_F(KernelSearchTest, UsesAVmlinuxOfTheSameBuild) {
  sandbox.write("k.c", "void _text(void) {}\nvoid schedule(void) {}");
  sandbox.must("gcc -g -nostdlib -static -Wl,-e,_text,-Ttext=0x81000000 -fPIC k.c -o vmlinux");
  search.vmlinux = sandbox.path("vmlinux");
  EXPECT_THAT(kernel_name(0), HasSubstr("not the build that ran"));
  recorded.build_id = build_id_of("vmlinux");
  EXPECT_EQ(kernel_name(address_in("vmlinux", "schedule") - address_in("vmlinux", "_text")), "schedule");

  search = {.symfs = sandbox.path("root"), .buildid_dir = search.buildid_dir};
  recorded.release = "9.9";
  sandbox.must("install -D vmlinux root/usr/lib/debug/boot/vmlinux-9.9");
  EXPECT_EQ(kernel_name(0), "_text");
}

TEST_F(KernelSearchTest, NamesALoadedModuleOnlyIfItIsTheSameBuild) {
  EXPECT_EQ(name_or_problem(open_module(), 0x84), "nat_two");
  module.file.build_id = *BuildId::from_hex("99999999");
  EXPECT_THAT(name_or_problem(open_module(), 0x84), HasSubstr("neither loaded nor installed"));
}

TEST_F(KernelSearchTest, ReadsCompressedModulesWithTheirLines) {
  sandbox.write("m.c", R"(__attribute__((section(".init.text"))) void start(void) {}
                          __attribute__((section(".text.unlikely"), aligned(256))) void cold(void) {}
                          void hot(void) {})");
  sandbox.must("gcc -g -c m.c; ld -r --build-id m.o -o m.ko");
  for (const char* packer : {"xz", "gzip", "zstd"}) {
    module.file = {sandbox.path(fmt::format("{}.ko.xz", packer)), build_id_of("m.ko")};
    sandbox.must(fmt::format("cp m.ko {0}.ko; {0} {0}.ko; rm -f {0}.ko", packer));
    const auto image = open_module();
    EXPECT_EQ(name_or_problem(image, 1), "hot") << packer;
    EXPECT_EQ(name_or_problem(image, 257), "cold") << packer;
    const auto frames = image.value()->source_frames(LinkAddress{257});
    EXPECT_EQ(frames.at(0).function, "cold");
    EXPECT_EQ(frames.at(0).line, 2);
  }
}

}  // namespace
}  // namespace sonde::store
