// libFuzzer's entry. SONDE_FUZZ_TARGET picks the target, so that one program serves them all.
#include <sys/mman.h>

#include <cstdlib>
#include <map>

#include "fuzz/targets.h"

namespace sonde::fuzz {

MemoryFile::MemoryFile(ByteSpan bytes) : fd_(::memfd_create("input", MFD_CLOEXEC)) {
  require(write_fully(fd_.get(), bytes).has_value());
}

}  // namespace sonde::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, size_t size) {
  using namespace sonde::fuzz;
  static const std::map<std::string, void (*)(sonde::ByteSpan)> targets = {
      {"recording", recording},     {"archive", archive}, {"unwind", unwind},
      {"binary", binary},           {"jit", jit},         {"events", events},
      {"config", config},           {"folded", folded},   {"probes", probes},
      {"runtime", runtime},         {"heap", heap},       {"page", page},
      {"kernel_text", kernel_text}, {"traces", traces},   {"index", kept_index},
  };
  const char* name = std::getenv("SONDE_FUZZ_TARGET");
  targets.at(name ? name : "recording")({data, size});
  return 0;
}
