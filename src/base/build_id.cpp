#include "base/build_id.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

namespace sonde {

BuildId::BuildId(ByteSpan bytes) : size_(std::min(bytes.size(), max_size)) {
  std::copy_n(bytes.begin(), size_, bytes_.begin());
}

std::optional<BuildId> BuildId::from_hex(std::string_view hex) {
  if (hex.empty() || hex.size() % 2 != 0 || !std::ranges::all_of(hex, absl::ascii_isxdigit)) return std::nullopt;
  return BuildId(as_bytes(absl::HexStringToBytes(std::string(hex))));
}

std::string BuildId::hex() const { return absl::BytesToHexString(std::string(as_text(bytes()))); }

}  // namespace sonde
