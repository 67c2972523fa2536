// The readers of runtimes, with the binaries that are installed, on a process whose memory is the input.
#include <glob.h>

#include "base/byte_reader.h"
#include "fuzz/targets.h"
#include "runtimes/cpython/line_table.h"
#include "runtimes/process_table.h"

namespace sonde::fuzz {
namespace {

// Each read takes the next bytes, whatever its address: a running process need not give the same answer twice.
class StreamedMemory : public runtimes::ProcessMemory {
 public:
  explicit StreamedMemory(ByteSpan bytes) : rest_(bytes) {}

  size_t read_some(uint64_t, std::span<std::byte> into) const override {
    const size_t size = std::min(into.size(), rest_.size());
    std::ranges::copy(rest_.first(size), into.begin());
    rest_ = rest_.subspan(size);
    return size;
  }

 private:
  mutable ByteSpan rest_;
};

std::vector<runtimes::RecognizedBinary> find_installed_runtimes() {
  glob_t found{};
  ::glob("/usr/{bin/{python3,node,php},lib/jvm/default-java/lib/server/libjvm.so,lib/*/lib{ruby,node}*.so.*}",
         GLOB_BRACE, nullptr, &found);
  std::vector<runtimes::RecognizedBinary> binaries;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
    const auto file = open_regular_file(path);
    if (auto binary = file ? runtimes::recognize_binary(file->get(), path) : runtimes::RecognizedBinary(); binary.kind)
      binaries.push_back(std::move(binary));
  }
  ::globfree(&found);
  require(!binaries.empty());
  return binaries;
}

}  // namespace

void runtime(ByteSpan input) {
  static const std::vector<runtimes::RecognizedBinary> binaries = find_installed_runtimes();
  ByteReader reader(input);
  const auto choice = reader.read<uint8_t>();
  image::FramePointers at{reader.read<uint64_t>(), 1 << 20, (1 << 20) + uint64_t{reader.read<uint8_t>()}};
  const image::StackCopy stack{RuntimeAddress{at.sp}, reader.take(256)};
  runtimes::cpython::LineTable(9 + choice % 3, 1, stack.bytes).line_at(at.pc);

  const runtimes::RecognizedBinary& chosen = binaries[choice % binaries.size()];
  image::ScriptImage functions(chosen.kind->language, 0, {});
  const runtimes::FollowedProcess::OpenMemory open = [&](int32_t) {
    return std::make_unique<StreamedMemory>(reader.rest());
  };
  const runtimes::FollowedProcess::Complain ignore = [](const runtimes::RuntimeKind&, const Error&) {};
  runtimes::FollowedProcess process(
      1, std::make_shared<runtimes::LoadedRuntime>(runtimes::LoadedRuntime{*chosen.kind, chosen.binary, 0, functions}),
      open, ignore);
  std::vector<RuntimeAddress> named;
  for (const image::ScriptFrame& frame : process.read_frames({at.pc}).frames) named.push_back(frame.address);
  const auto held = process.hold_frames();
  for (int depth = 0; held.runtime && depth < 16 && held.runtime->owns(at.pc, choice >= 128); ++depth) {
    const auto caller = held.runtime->step({at, depth > 0, {}, stack}, named);
    if (!caller) break;
    at = *caller;
  }
  for (const RuntimeAddress address : named)
    require(!image::is_script_address(raw(address)) || functions.entry_at(address) != nullptr);
}

}  // namespace sonde::fuzz
