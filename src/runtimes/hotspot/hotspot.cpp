// HotSpot, the JVM of OpenJDK. Its frames lie on the native stack, and its own tables say how to get through them.
#include <elf.h>

#include <charconv>

#include <fmt/format.h>

#include "runtimes/hotspot/java_frames.h"

namespace sonde::runtimes {
namespace hotspot {
namespace {

// From the text that the JVM describes itself with. Unlike its tables, that can be read before it has started.
std::optional<int> version_of_library(const image::ElfFile& file) {
  constexpr std::string_view lead = " JRE (";
  const std::string_view constants = as_text(file.contents(".rodata"));
  const size_t at = constants.find(lead);
  if (at == constants.npos) return std::nullopt;
  std::string_view text = constants.substr(at + lead.size());
  if (text.starts_with("1.")) text.remove_prefix(2);
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  return version > 0 ? std::optional(version) : std::nullopt;
}

class Jvm : public image::RuntimeFrames {
 public:
  Jvm(const RuntimeProcess& process, int version) : process_(process), version_(version) {}

  bool owns(uint64_t pc, bool is_in_file) override {
    if (!frames_ && !is_in_file) look_for_start();
    return frames_ && frames_->contains(pc);
  }

  std::optional<image::FramePointers> step(const image::RuntimeFrame& frame,
                                           std::vector<RuntimeAddress>& named) override {
    return frames_ ? frames_->step(frame, named) : std::nullopt;
  }

 private:
  // Generated code is running, so the first look nearly always succeeds. Later ones come ever more rarely.
  void look_for_start() {
    if (!std::has_single_bit(++asked_count_)) return;
    if (auto layout = read_layout(process_, version_)) frames_.emplace(process_, std::move(*layout));
  }

  const RuntimeProcess process_;
  int version_;
  uint64_t asked_count_ = 0;
  std::optional<JavaFrames> frames_;
};

Result<Runtime> attach_to_jvm(const RuntimeProcess& process) {
  constexpr int oldest = 17, newest = 25;
  const image::ElfFile& file = process.binary.file();
  if (file.machine() != EM_X86_64) return fail("", "only a JVM for x86-64 can be read");
  const auto version = version_of_library(file);
  if (!version) return fail("", "its version is not known");
  if (*version < oldest || *version > newest)
    return fail("", fmt::format("it is version {}, and only {} to {} can be read", *version, oldest, newest));
  return std::make_unique<Jvm>(process, *version);
}

}  // namespace
}  // namespace hotspot

const RuntimeKind hotspot_runtime = {.language = "java",
                                     .title = "Java",
                                     .library = "libjvm.so",
                                     .symbol = "gHotSpotVMStructs",
                                     .attach = hotspot::attach_to_jvm};

}  // namespace sonde::runtimes
