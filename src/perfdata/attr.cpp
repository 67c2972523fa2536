#include "perfdata/attr.h"

namespace sonde::perfdata {
namespace {

constexpr size_t attr_flags_offset = offsetof(Attr, read_format) + 8;

template <typename... Fields>
void swap_fields(Fields&... fields) {
  ((fields = swap_bytes(fields)), ...);
}

std::byte mirrored(std::byte bits) {
  std::byte result{};
  for (int bit = 0; bit < 8; ++bit) result |= ((bits >> bit) & std::byte{1}) << (7 - bit);
  return result;
}

}  // namespace

uint32_t smallest_attr_size(const Attr& attr) {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof attr>>(attr);
  size_t used = bytes.size();
  while (used > 0 && bytes[used - 1] == 0) --used;
  for (const uint32_t size : {64, 72, 80, 96, 104, 112, 120, 128, 136}) {
    if (used <= size) return size;
  }
  return sizeof attr;
}

Attr decode_attr(ByteSpan bytes, ByteOrder order) {
  std::array<std::byte, sizeof(Attr)> copy{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), copy.size()), copy.begin());
  if (order == ByteOrder::native) return std::bit_cast<Attr>(copy);

  // Bit fields fill the same bytes in both orders, each from its other end.
  for (std::byte& flags : std::span(copy).subspan(attr_flags_offset, 8)) flags = mirrored(flags);
  auto a = std::bit_cast<Attr>(copy);
  swap_fields(a.type, a.size, a.config, a.sample_period, a.sample_type, a.read_format, a.wakeup_events, a.bp_type,
              a.config1, a.config2, a.branch_sample_type, a.sample_regs_user, a.sample_stack_user, a.clockid,
              a.sample_regs_intr, a.aux_watermark, a.sample_max_stack, a.aux_sample_size, a.aux_action, a.sig_data,
              a.config3, a.config4);
  return a;
}

}  // namespace sonde::perfdata
