#include "image/unwind/x86_64_instruction.h"

#include <utility>

#include "base/byte_reader.h"

namespace sonde::image::x86_64 {
namespace {

class InstructionDecoder {
 public:
  explicit InstructionDecoder(ByteSpan code) : size_(code.size()), reader_(code) {}

  Instruction decode() {
    constexpr std::string_view prefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
    uint8_t opcode = byte();
    for (; prefixes.find(static_cast<char>(opcode)) != std::string_view::npos; opcode = byte()) {
      is_16_bit_ |= opcode == 0x66;
    }
    if ((opcode & 0xf0) == 0x40) rex_ = std::exchange(opcode, byte());
    const Effect effect = opcode < 0x40 && opcode != 0x0f ? arithmetic(opcode) : other(opcode);
    return reader_.ok() ? Instruction{effect, size_ - reader_.remaining(), operand_} : Instruction();
  }

 private:
  using Effect = Instruction::Effect;
  static constexpr unsigned rsp = 4;
  static constexpr unsigned rbp = 5;

  uint8_t byte() { return reader_.read<uint8_t>(); }
  bool is_64_bit() const { return rex_ & 8; }
  int64_t small_number() { return static_cast<int64_t>(byte() ^ 0x80) - 0x80; }
  int64_t number() { return is_16_bit_ && !is_64_bit() ? reader_.read<int16_t>() : reader_.read<int32_t>(); }
  unsigned low_register(uint8_t bits) const { return (bits & 7) | (rex_ & 1) << 3; }

  Effect with(Effect effect, int64_t operand) {
    operand_ = operand;
    return effect;
  }
  Effect ignoring(int64_t) const { return Effect::none; }
  Effect pushing(int64_t = 0) { return with(Effect::moves_stack, -8); }

  void read_operands() {
    mod_rm_ = byte();
    const unsigned mode = mod_rm_ >> 6;
    if (mode == 3) return;
    if ((mod_rm_ & 7) == 4) index_byte_ = byte();
    const bool has_no_base = mode == 0 && (((mod_rm_ & 7) == 4 ? index_byte_ : mod_rm_) & 7) == 5;
    if (mode == 1) displacement_ = small_number();
    if (mode == 2 || has_no_base) displacement_ = reader_.read<int32_t>();
  }
  unsigned extension() const { return mod_rm_ >> 3 & 7; }  // Part of the opcode, where it names no register.

  static Effect writing(unsigned target) {
    return target == rsp ? Effect::unknown : target == rbp ? Effect::changes_frame_pointer : Effect::none;
  }
  Effect writing_register() const { return writing(extension() | (rex_ & 4) << 1); }
  Effect writing_operand() const { return mod_rm_ >> 6 == 3 ? writing(low_register(mod_rm_)) : Effect::none; }

  // add, or, adc, sbb, and, sub, xor and cmp, in six forms each.
  Effect arithmetic(uint8_t opcode) {
    const unsigned form = opcode & 7;
    if (form >= 6) return Effect::unknown;
    if (form >= 4) return ignoring(form == 4 ? small_number() : number());
    read_operands();
    return opcode >= 0x38 ? Effect::none : form >= 2 ? writing_register() : writing_operand();
  }

  Effect arithmetic_with_number(uint8_t opcode) {
    constexpr uint8_t add_to_rsp = 0xc4;
    constexpr uint8_t subtract_from_rsp = 0xec;
    read_operands();
    const int64_t amount = opcode == 0x81 ? number() : small_number();
    if (rex_ == 0x48 && mod_rm_ == add_to_rsp) return with(Effect::moves_stack, amount);
    if (rex_ == 0x48 && mod_rm_ == subtract_from_rsp) return with(Effect::moves_stack, -amount);
    return extension() == 7 ? Effect::none : writing_operand();
  }

  Effect pop(unsigned target) {
    return with(target == rsp ? Effect::unknown : target == rbp ? Effect::pops_frame_pointer : Effect::moves_stack, 8);
  }

  Effect other(uint8_t opcode) {
    switch (opcode) {
      case 0x0f:
        return escaped();
      case 0x50 ... 0x57:
        return pushing();
      case 0x58 ... 0x5f:
        return pop(low_register(opcode));
      case 0x68:
        return pushing(number());
      case 0x6a:
        return pushing(small_number());
      case 0x70 ... 0x7f:
      case 0xe0 ... 0xe3:
        return with(Effect::may_jump, small_number());
      case 0xe9:
        return with(Effect::jumps, number());
      case 0xeb:
        return with(Effect::jumps, small_number());
      case 0xc2:
        return with(Effect::leaves, reader_.read<uint16_t>());
      case 0xc3:
        return Effect::leaves;
      case 0x80:
      case 0x81:
      case 0x83:
        return arithmetic_with_number(opcode);
      case 0x90 ... 0x97:
        return writing(low_register(opcode));
      case 0x98:
      case 0x99:
      case 0xa4 ... 0xa7:
      case 0xaa ... 0xaf:
      case 0xf8:
      case 0xf9:
        return Effect::none;
      case 0xa8:
      case 0xb0 ... 0xb7:
        return ignoring(small_number());
      case 0xa9:
        return ignoring(number());
      case 0xb8 ... 0xbf:
        operand_ = is_64_bit() ? reader_.read<int64_t>() : number();
        return writing(low_register(opcode));
      case 0x62:
      case 0xc4:
      case 0xc5:
        return vector(opcode);
      default:
        return with_operands(opcode);
    }
  }

  Effect with_operands(uint8_t opcode) {
    constexpr uint8_t rsp_alone = 0x24;
    constexpr uint8_t jump_through_table = 0x25;
    read_operands();
    const bool is_test = (opcode == 0xf6 || opcode == 0xf7) && extension() < 2;
    if (opcode == 0x69 || opcode == 0xc7 || (is_test && opcode == 0xf7)) {
      number();
    } else if (opcode == 0x6b || opcode == 0xc0 || opcode == 0xc1 || opcode == 0xc6 || is_test) {
      byte();
    }
    switch (opcode) {
      case 0x84:
      case 0x85:
      case 0xd8 ... 0xdf:
        return Effect::none;
      case 0x8d:
        if (rex_ == 0x48 && extension() == rsp && index_byte_ == rsp_alone)
          return with(Effect::moves_stack, displacement_);
        [[fallthrough]];
      case 0x63:
      case 0x69:
      case 0x6b:
      case 0x8a:
      case 0x8b:
        return writing_register();
      case 0x86:
      case 0x87:
        return writing_register() == Effect::none ? writing_operand() : writing_register();
      case 0xff:
        if (mod_rm_ == jump_through_table) return Effect::leaves;
        if (extension() >= 2) return extension() == 6 ? pushing() : Effect::unknown;
        [[fallthrough]];
      case 0x88:
      case 0x89:
      case 0xc0:
      case 0xc1:
      case 0xc6:
      case 0xc7:
      case 0xd0 ... 0xd3:
      case 0xf6:
      case 0xf7:
      case 0xfe:
        return is_test ? Effect::none : writing_operand();
      default:
        return Effect::unknown;
    }
  }

  // Nothing sets the stack pointer with an instruction of the further maps, or restores the frame pointer with one.
  Effect in_map(unsigned map, uint8_t opcode) {
    constexpr std::string_view with_number = "\x70\x71\x72\x73\xa4\xac\xba\xc2\xc4\xc5\xc6";
    constexpr uint8_t zero_upper = 0x77;
    if (map == 1 && opcode == zero_upper) return Effect::none;
    read_operands();
    if (map == 3 || (map == 1 && with_number.find(static_cast<char>(opcode)) != std::string_view::npos)) byte();
    return Effect::none;
  }

  Effect escaped() {
    switch (const uint8_t opcode = byte()) {
      case 0x05:  // syscall, rdtsc, cpuid and bswap.
      case 0x31:
      case 0xa2:
      case 0xc8 ... 0xcf:
        return Effect::none;
      case 0x80 ... 0x8f:
        return with(Effect::may_jump, reader_.read<int32_t>());
      case 0x38:
        return in_map(2, byte());
      case 0x3a:
        return in_map(3, byte());
      case 0x10 ... 0x2f:
      case 0x40 ... 0x7f:
      case 0x90 ... 0x9f:
      case 0xa3 ... 0xa5:
      case 0xab ... 0xb8:
      case 0xba ... 0xc7:
      case 0xd0 ... 0xfe:
        return in_map(1, opcode);
      default:
        return Effect::unknown;
    }
  }

  // The VEX and EVEX encodings.
  Effect vector(uint8_t lead) {
    const ByteSpan fields = reader_.take(lead == 0xc5 ? 1 : lead == 0xc4 ? 2 : 3);
    const unsigned map = lead == 0xc5 || fields.empty() ? 1 : load<uint8_t>(fields.data()) & 7;
    return map >= 1 && map <= 3 ? in_map(map, byte()) : Effect::unknown;
  }

  size_t size_;
  ByteReader reader_;
  bool is_16_bit_ = false;
  uint8_t rex_ = 0;
  uint8_t mod_rm_ = 0;
  uint8_t index_byte_ = 0;
  int64_t displacement_ = 0;
  int64_t operand_ = 0;
};

}  // namespace

Instruction decode_instruction(ByteSpan code) {
  constexpr size_t longest = 15;
  return InstructionDecoder(code.first(std::min(code.size(), longest))).decode();
}

}  // namespace sonde::image::x86_64
