#include "image/unwind/frame_rule.h"

#include <algorithm>

namespace sonde::image {

const SavedRegister* FrameRule::find_saved(unsigned number) const {
  const auto found = std::ranges::find(saved, number, &SavedRegister::number);
  return found == saved.end() ? nullptr : &*found;
}

void FrameRule::classify(UnwindCpu cpu) {
  const RegisterRoles roles = register_roles(cpu);
  const SavedRegister* return_address = find_saved(return_register);
  if (return_address && return_address->place == SavedRegister::RegisterRule::lost) {
    kind = Kind::outermost;
    return;
  }
  const auto is_simple = [&](const SavedRegister& entry) {
    const auto offset = static_cast<int64_t>(entry.operand);
    return entry.place == SavedRegister::RegisterRule::at_offset && entry.number != roles.stack_pointer && offset < 0 &&
           offset >= INT32_MIN;
  };
  const bool from_frame_pointer = cfa_register == roles.frame_pointer;
  if (!return_address || !cfa_expression.empty() || cfa_slot ||
      !(from_frame_pointer || cfa_register == roles.stack_pointer) || !std::ranges::all_of(saved, is_simple)) {
    kind = Kind::general;
    return;
  }
  kind = Kind::simple;
  return_offset = static_cast<int32_t>(return_address->operand);
  const SavedRegister* frame_pointer = find_saved(roles.frame_pointer);
  if (!frame_pointer) return;
  frame_pointer_offset = static_cast<int32_t>(frame_pointer->operand);
  // On arm64, gcc counts from the stack pointer even when it keeps a frame record.
  has_frame_record = return_offset == frame_pointer_offset + roles.word_size &&
                     (from_frame_pointer ? cfa_offset + frame_pointer->operand == 0 : cpu == UnwindCpu::arm64);
}

FrameRule fixed_frame_rule(UnwindCpu cpu, uint64_t size, int64_t return_offset, int64_t frame_pointer_offset) {
  const RegisterRoles roles = register_roles(cpu);
  FrameRule rule{.cfa_register = roles.stack_pointer, .return_register = roles.return_address, .cfa_offset = size};
  const auto save = [&](uint8_t number, int64_t offset) {
    if (offset != 0)
      rule.saved.push_back({number, SavedRegister::RegisterRule::at_offset, static_cast<uint64_t>(offset)});
  };
  save(roles.frame_pointer, frame_pointer_offset);
  save(roles.return_address, return_offset);
  rule.classify(cpu);
  return rule;
}

FrameRule function_entry_rule(UnwindCpu cpu) {
  const int64_t pushed = cpu == UnwindCpu::arm64 ? 0 : register_roles(cpu).word_size;
  return fixed_frame_rule(cpu, pushed, -pushed);
}

}  // namespace sonde::image
