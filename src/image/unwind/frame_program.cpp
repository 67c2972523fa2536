#include "image/unwind/frame_program.h"

#include <dwarf.h>

#include "image/unwind/leb128.h"

namespace sonde::image {
namespace {

class FrameProgram {
 public:
  FrameProgram(const FrameSection& section, const FrameEntry& entry, LinkAddress target)
      : section_(section), entry_(entry), target_(target), location_(entry.start) {}

  bool run() {
    if (!run(entry_.common.instructions)) return false;
    initial_ = row_;
    return run(entry_.instructions);
  }

  FrameRule rule(UnwindCpu cpu) const {
    if (entry_.common.return_register >= followed_registers) return {};
    FrameRule rule{.cfa_register = static_cast<uint8_t>(std::min<uint64_t>(row_.cfa_register, followed_registers)),
                   .return_register = static_cast<uint8_t>(entry_.common.return_register),
                   .is_signal_frame = entry_.common.is_signal_frame,
                   .cfa_offset = row_.cfa_offset,
                   .cfa_expression = row_.cfa_expression};
    for (uint64_t left = row_.saved_mask; left != 0; left &= left - 1) {
      rule.saved.push_back(row_.saved[std::countr_zero(left)]);
    }
    rule.classify(cpu);
    return rule;
  }

 private:
  using RegisterRule = SavedRegister::RegisterRule;
  static constexpr size_t deepest_remembering = 32;
  static constexpr uint8_t negate_signing_with_pc = 0x2c;  // Newer than Debian's dwarf.h.

  struct Row {
    uint64_t cfa_register = followed_registers;
    uint64_t cfa_offset = 0;
    std::string_view cfa_expression;
    uint64_t saved_mask = 0;
    std::array<SavedRegister, followed_registers> saved;
  };

  bool run(ByteSpan instructions) {
    reader_ = ByteReader(instructions);
    while (reader_.remaining() != 0 && location_ <= target_) {
      const auto opcode = reader_.read<uint8_t>();
      const uint8_t operand = opcode & 0x3f;
      switch (opcode & 0xc0) {
        case DW_CFA_advance_loc:
          advance(operand);
          break;
        case DW_CFA_offset:
          save(operand, RegisterRule::at_offset, scaled(read_uleb128(reader_)));
          break;
        case DW_CFA_restore:
          restore(operand);
          break;
        default:
          if (!run_control(opcode) && !run_cfa_change(opcode) && !run_register_change(opcode)) return false;
      }
    }
    return reader_.ok();
  }

  bool run_control(uint8_t opcode) {
    switch (opcode) {
      case DW_CFA_set_loc:
        location_ = section_.read_address(reader_, entry_.common);
        return true;
      case DW_CFA_advance_loc1:
        advance(reader_.read<uint8_t>());
        return true;
      case DW_CFA_advance_loc2:
        advance(reader_.read<uint16_t>());
        return true;
      case DW_CFA_advance_loc4:
        advance(reader_.read<uint32_t>());
        return true;
      case DW_CFA_GNU_args_size:
        read_uleb128(reader_);
        return true;
      case DW_CFA_remember_state:
        if (remembered_.size() == deepest_remembering) return false;
        remembered_.push_back(row_);
        return true;
      case DW_CFA_restore_state:
        if (remembered_.empty()) return false;
        row_ = remembered_.back();
        remembered_.pop_back();
        return true;
      // Signatures are removed from every return address, so it does not matter which are signed.
      case DW_CFA_AARCH64_negate_ra_state:
      case negate_signing_with_pc:
      case DW_CFA_nop:
        return true;
      default:
        return false;
    }
  }

  bool run_cfa_change(uint8_t opcode) {
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_register) {
      row_.cfa_register = read_uleb128(reader_);
      row_.cfa_expression = {};
    }
    switch (opcode) {
      case DW_CFA_def_cfa:
      case DW_CFA_def_cfa_offset:
        row_.cfa_offset = read_uleb128(reader_);
        return true;
      case DW_CFA_def_cfa_sf:
      case DW_CFA_def_cfa_offset_sf:
        row_.cfa_offset = scaled(read_sleb128(reader_));
        return true;
      case DW_CFA_def_cfa_expression:
        row_.cfa_expression = read_expression();
        return !row_.cfa_expression.empty();
      default:
        return opcode == DW_CFA_def_cfa_register;
    }
  }

  bool run_register_change(uint8_t opcode) {
    const uint64_t number = read_uleb128(reader_);
    switch (opcode) {
      case DW_CFA_offset_extended:
        save(number, RegisterRule::at_offset, scaled(read_uleb128(reader_)));
        break;
      case DW_CFA_offset_extended_sf:
        save(number, RegisterRule::at_offset, scaled(read_sleb128(reader_)));
        break;
      case DW_CFA_GNU_negative_offset_extended:
        save(number, RegisterRule::at_offset, -scaled(read_uleb128(reader_)));
        break;
      case DW_CFA_val_offset:
        save(number, RegisterRule::is_offset, scaled(read_uleb128(reader_)));
        break;
      case DW_CFA_val_offset_sf:
        save(number, RegisterRule::is_offset, scaled(read_sleb128(reader_)));
        break;
      case DW_CFA_register:
        save(number, RegisterRule::in_register, read_uleb128(reader_));
        break;
      case DW_CFA_expression:
        save(number, RegisterRule::at_expression, 0, read_expression());
        break;
      case DW_CFA_val_expression:
        save(number, RegisterRule::is_expression, 0, read_expression());
        break;
      case DW_CFA_undefined:
        save(number, RegisterRule::lost, 0);
        break;
      case DW_CFA_same_value:
        row_.saved_mask &= ~bit_of(number);
        break;
      case DW_CFA_restore_extended:
        restore(number);
        break;
      default:
        return false;
    }
    return true;
  }

  static uint64_t bit_of(uint64_t number) { return number < followed_registers ? 1ULL << number : 0; }
  uint64_t scaled(uint64_t offset) const { return offset * entry_.common.data_alignment; }
  std::string_view read_expression() { return as_text(reader_.take(read_uleb128(reader_))); }
  void advance(uint64_t steps) { location_ = location_ + steps * entry_.common.code_alignment; }

  void save(uint64_t number, RegisterRule place, uint64_t operand, std::string_view expression = {}) {
    if (number >= followed_registers) return;
    row_.saved[number] = {static_cast<uint8_t>(number), place, operand, expression};
    row_.saved_mask |= bit_of(number);
  }

  void restore(uint64_t number) {
    if (number >= followed_registers) return;
    row_.saved[number] = initial_.saved[number];
    row_.saved_mask = (row_.saved_mask & ~bit_of(number)) | (initial_.saved_mask & bit_of(number));
  }

  const FrameSection& section_;
  const FrameEntry& entry_;
  LinkAddress target_;
  LinkAddress location_;
  ByteReader reader_{{}};
  Row row_;
  Row initial_;
  std::vector<Row> remembered_;
};

}  // namespace

FrameRule compile_frame_rule(const FrameSection& section, const FrameEntry& entry, LinkAddress address, UnwindCpu cpu) {
  FrameProgram program(section, entry, address);
  return program.run() ? program.rule(cpu) : FrameRule{};
}

}  // namespace sonde::image
