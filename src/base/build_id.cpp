#include "base/build_id.h"

#include <unistd.h>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "base/text.h"

namespace sonde {

BuildId::BuildId(ByteSpan bytes) : size_(std::min(bytes.size(), max_size)) {
  std::copy_n(bytes.begin(), size_, bytes_.begin());
}

BuildId BuildId::random() {
  std::array<std::byte, max_size> bytes{};
  return ::getentropy(bytes.data(), bytes.size()) == 0 ? BuildId(bytes) : BuildId();
}

std::optional<BuildId> BuildId::from_hex(std::string_view hex) {
  if (hex.empty() || hex.size() % 2 != 0 || !std::ranges::all_of(hex, absl::ascii_isxdigit)) return std::nullopt;
  Bytes bytes;
  for (; !hex.empty(); hex.remove_prefix(2))
    bytes.push_back(static_cast<std::byte>(parse_hex(hex.substr(0, 2)).value_or(0)));
  return BuildId(bytes);
}

std::string BuildId::hex() const { return absl::BytesToHexString(std::string(as_text(bytes()))); }

}  // namespace sonde
