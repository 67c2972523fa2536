#include <fmt/format.h>

#include "image/vdso.h"
#include "support/image_fixture.h"

namespace sonde::store {
namespace {

using ::testing::HasSubstr;

class FileSearchTest : public testing::ImageFixture {
 protected:
  // `full` and the stripped `app` are one build, and `other` is another.
  void SetUp() override {
    sandbox.write("app.c", "static int work(int x) { return x * FACTOR; }\nint main(int n) { return work(n); }");
    sandbox.must(R"(gcc -w -g -DFACTOR=3 app.c -o full; gcc -w -g -DFACTOR=5 -Dwork=impostor app.c -o other
                    objcopy --only-keep-debug full names; strip full -o app)");
    id = build_id_of("full");
    work = address_in("full", "work");
  }

  std::string found_name(const std::string& path) {
    const auto image = try_open(path, id);
    return image ? name_at(**image, work) : image.error().summary();
  }
  std::string found_name() { return found_name(sandbox.path("app")); }

  BuildId id;
  LinkAddress work{};
};

TEST_F(FileSearchTest, FindsADebugFileByBuildIdBelowSymfs) {
  search.symfs = sandbox.path("root/");
  sandbox.must(fmt::format("install -D app root/opt/app; install -D names root/usr/lib/debug/.build-id/{:.2}/{}.debug",
                           id.hex(), id.hex().substr(2)));
  const ImagePtr image = try_open("/opt/app", id).value();
  EXPECT_EQ(name_at(*image, work), "work");
  EXPECT_FALSE(image->is_stripped());
  EXPECT_EQ(image->source_frames(work).at(0).file, sandbox.path("app.c"));
}

TEST_F(FileSearchTest, FollowsADebugLinkOnlyToTheSameBuild) {
  sandbox.must("objcopy --add-gnu-debuglink=names app");
  EXPECT_EQ(found_name(), "work");
  sandbox.must("mkdir .debug; mv names .debug; cp other names");
  EXPECT_EQ(found_name(), "work");
  sandbox.must("rm .debug/names");
  EXPECT_EQ(found_name(), "");
}

TEST_F(FileSearchTest, WithoutABuildIdGoesByTheLinksChecksum) {
  sandbox.must("objcopy -R .note.gnu.build-id --add-gnu-debuglink=names app");
  EXPECT_EQ(name_at(*open("app"), work), "work");
  sandbox.must("cp other names");
  EXPECT_EQ(name_at(*open("app"), work), "");
}

TEST_F(FileSearchTest, ReadsMiniDebugInfo) {
  sandbox.must("strip -g names; xz names; objcopy --add-section .gnu_debugdata=names.xz app");
  EXPECT_EQ(found_name(), "work");
}

TEST_F(FileSearchTest, NeverUsesAFileOfAnotherBuild) {
  sandbox.must("cp other app");
  EXPECT_THAT(found_name(), HasSubstr("not the build that ran (" + id.hex()));
  sandbox.must("sonde buildid-cache -a full");
  EXPECT_EQ(found_name(), "work");
  EXPECT_EQ(found_name(sandbox.path("gone (deleted)")), "work");
}

TEST_F(FileSearchTest, TakesADebugFileFromTheCache) {
  sandbox.must("sonde buildid-cache -a names");
  EXPECT_EQ(found_name(), "work");
}

TEST_F(FileSearchTest, ReadsPerfsCache) {
  sandbox.must("perf buildid-cache -a full; rm full app");
  EXPECT_EQ(found_name(), "work");
}

TEST_F(FileSearchTest, SaysWhyAFileIsOfNoUse) {
  sandbox.must("mkfifo fifo; head -c 2000 app >cut");
  EXPECT_THAT(found_name(sandbox.path("absent")), HasSubstr("no such file"));
  EXPECT_THAT(found_name(sandbox.path("fifo")), HasSubstr("not a regular file"));
  EXPECT_THAT(found_name(sandbox.path("app.c")), HasSubstr("not an ELF file"));
  EXPECT_THAT(found_name(sandbox.path("cut")), HasSubstr("cut short"));
}

TEST_F(FileSearchTest, UsesOurVdsoOnlyForOurKernel) {
  ImageStore store(search, notes);
  const auto own = store.open_vdso({}, {"[vdso]", image::open_own_vdso().value()->build_id()});
  EXPECT_THAT(own.value()->symbols(),
              ::testing::Contains(::testing::Field(&image::Symbol::name, HasSubstr("gettime"))));
  EXPECT_FALSE(store.open_vdso({}, {"[vdso]", id}));
  EXPECT_FALSE(store.open_vdso({.release = "2.6.32"}, {"[vdso]"}));
}

TEST(ExplainStrippedFiles, FitsTheRemedyToWhereTheFilesCameFrom) {
  const std::vector<std::string> packaged{"/usr/bin/xz", "/lib/libz.so"};
  const std::vector<std::string> own{"/home/me/app"};
  EXPECT_THAT(explain_stripped_files(packaged).what, HasSubstr("/usr/bin/xz, /lib/libz.so"));
  EXPECT_THAT(explain_stripped_files(packaged).remedy, HasSubstr("-dbgsym"));
  EXPECT_THAT(explain_stripped_files(own).remedy, HasSubstr("buildid-cache --add"));
}

}  // namespace
}  // namespace sonde::store
