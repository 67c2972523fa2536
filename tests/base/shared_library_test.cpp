#include "base/shared_library.h"

#include <unistd.h>

#include <gmock/gmock.h>

namespace sonde {
namespace {

using ::testing::HasSubstr;

struct SecondCandidate : SharedLibrary {
  SecondCandidate() : SharedLibrary({"libsonde-absent.so.1", "libc.so.6"}, "libc6") {}
  SONDE_IMPORT(own_pid, getpid);
};

struct AbsentLibrary : SharedLibrary {
  AbsentLibrary() : SharedLibrary({"libsonde-absent.so.2", "libsonde-absent.so.1"}, "libsonde-absent2") {}
  SONDE_IMPORT(own_pid, getpid);
};

struct TooOldLibrary : SharedLibrary {
  TooOldLibrary() : SharedLibrary({"libc.so.6"}, "a newer libc6") {}
  void (*novelty)() = require<void()>("sonde_novelty");
};

TEST(SharedLibrary, TakesTheFirstCandidateThatLoads) {
  const auto library = load_library<SecondCandidate>("cannot test");
  ASSERT_TRUE(library) << library.error().summary();
  EXPECT_EQ((*library)->own_pid(), ::getpid());
  EXPECT_EQ((*library)->find<void()>("sonde_novelty"), nullptr);
}

TEST(SharedLibrary, SaysWhatToInstall) {
  const auto library = load_library<AbsentLibrary>("cannot test");
  ASSERT_FALSE(library);
  EXPECT_THAT(library.error().summary(), HasSubstr("cannot test: libsonde-absent.so.2"));
  EXPECT_EQ(library.error().remedy, "install libsonde-absent2");
}

TEST(SharedLibrary, NamesARequiredFunctionThatIsMissing) {
  const auto library = load_library<TooOldLibrary>("cannot test");
  ASSERT_FALSE(library);
  EXPECT_EQ(library.error().why, "libc.so.6 has no function sonde_novelty");
}

}  // namespace
}  // namespace sonde
