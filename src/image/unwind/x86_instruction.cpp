#include <utility>

#include "base/byte_reader.h"
#include "image/unwind/instruction_effect.h"

namespace sonde::image {
namespace {

// Here registers have the numbers of the encoding. A write that is missed does little harm, as code restores what
// matters before it returns. So of the instructions that work on vectors, only the lengths are known.
class X86Decoder {
 public:
  X86Decoder(ByteSpan code, bool is_64_bit) : size_(code.size()), reader_(code), is_64_bit_(is_64_bit) {}

  InstructionEffect decode() {
    uint8_t opcode = byte();
    while (take_prefix(opcode)) opcode = byte();
    if (is_64_bit_ && (opcode & 0xf0) == 0x40) rex_ = std::exchange(opcode, byte());
    effect_.flow = Flow::goes_on;
    opcode < 0x40 && opcode != 0x0f ? arithmetic(opcode) : other(opcode);
    effect_.length = size_ - reader_.remaining();
    return reader_.ok() ? effect_ : InstructionEffect();
  }

 private:
  using Flow = InstructionEffect::Flow;
  using Move = InstructionEffect::Move::Kind;
  static constexpr unsigned ax = 0, bx = 3, sp = 4, bp = 5, si = 6, di = 7;

  bool take_prefix(uint8_t prefix) {
    switch (prefix) {
      case 0x66:
        return is_16_bit_ = true;
      case 0x64:
      case 0x65:
      case 0x67:
        return has_odd_address_ = true;
      case 0x26:
      case 0x2e:
      case 0x36:
      case 0x3e:
      case 0xf0:
      case 0xf2:
      case 0xf3:
        return true;
      default:
        return false;
    }
  }

  uint8_t byte() { return reader_.read<uint8_t>(); }
  int64_t small_number() { return static_cast<int64_t>(byte() ^ 0x80) - 0x80; }
  int64_t number() { return is_16_bit_ && !(rex_ & 8) ? reader_.read<int16_t>() : reader_.read<int32_t>(); }
  int64_t word_size() const { return is_64_bit_ ? 8 : 4; }
  bool is_whole_word() const { return is_64_bit_ ? (rex_ & 8) != 0 : !is_16_bit_; }
  unsigned low_register(uint8_t bits) const { return (bits & 7) | (rex_ & 1) << 3; }

  void read_operands() {
    mod_rm_ = byte();
    const unsigned mode = mod_rm_ >> 6;
    if (mode == 3) return;
    const bool has_index_byte = (mod_rm_ & 7) == 4;
    const uint8_t bits = has_index_byte ? byte() : mod_rm_;
    const bool has_no_base = mode == 0 && (bits & 7) == 5;
    const bool has_index = has_index_byte && ((bits >> 3 & 7) != sp || (rex_ & 2));
    if (!has_no_base && !has_index && !has_odd_address_) base_ = low_register(bits);
    if (mode == 1) displacement_ = small_number();
    if (mode == 2 || has_no_base) displacement_ = reader_.read<int32_t>();
  }
  unsigned extension() const { return mod_rm_ >> 3 & 7; }  // Part of the opcode, where it names no register.
  unsigned named_register() const { return extension() | (rex_ & 4) << 1; }
  bool has_register_operand() const { return mod_rm_ >> 6 == 3; }
  unsigned operand_register() const { return low_register(mod_rm_); }

  unsigned dwarf_number(unsigned encoded) const {
    constexpr std::array<uint8_t, 8> first = {0, 2, 1, 3, 7, 6, 4, 5};
    return is_64_bit_ && encoded < first.size() ? first[encoded] : encoded;
  }
  void move(Move kind, unsigned value, unsigned base, int64_t operand) {
    effect_.add(kind, dwarf_number(value), dwarf_number(base), operand);
  }
  // Without a REX prefix, the bytes 4 to 7 are the second bytes of the first four registers.
  void overwrite(unsigned target, bool is_byte = false) {
    effect_.overwritten |= uint64_t{1} << dwarf_number(is_byte && rex_ == 0 ? target & 3 : target);
  }
  void overwrite_operand(bool is_byte = false) {
    if (has_register_operand()) overwrite(operand_register(), is_byte);
  }
  void move_stack(int64_t words) { move(Move::set, sp, sp, words * word_size()); }
  void push(unsigned source) {
    move(Move::store, source, sp, -word_size());
    move_stack(-1);
  }
  void pop(unsigned target) {
    move(Move::load, target, sp, 0);
    if (target != sp) move_stack(1);
  }
  void transfer(Flow flow) { effect_.flow = flow; }
  void transfer(Flow flow, int64_t distance) {
    effect_.flow = flow;
    effect_.is_direct = true;
    effect_.distance = distance;
  }

  // add, or, adc, sbb, and, sub, xor and cmp, in six forms each.
  void arithmetic(uint8_t opcode) {
    constexpr unsigned add = 0, subtract = 5, compare = 7;
    const unsigned form = opcode & 7, operation = opcode >> 3;
    if (form >= 6) return transfer(Flow::stops);
    if (form >= 4) {
      const int64_t amount = form == 4 ? small_number() : number();
      return apply_number(operation, ax, amount, form == 4);
    }
    read_operands();
    if (operation == compare || (form < 2 && !has_register_operand())) return;
    const bool is_byte = form % 2 == 0;
    const unsigned target = form >= 2 ? named_register() : operand_register();
    if ((operation != add && operation != subtract) || is_byte || !is_whole_word() || !has_register_operand())
      return overwrite(target, is_byte);
    move(operation == add ? Move::add : Move::subtract, target, target,
         dwarf_number(form >= 2 ? operand_register() : named_register()));
  }

  void apply_number(unsigned operation, unsigned target, int64_t amount, bool is_byte) {
    constexpr unsigned add = 0, subtract = 5, compare = 7;
    if ((operation == add || operation == subtract) && !is_byte && is_whole_word()) {
      move(Move::set, target, target, operation == add ? amount : -amount);
    } else if (operation != compare) {
      overwrite(target, is_byte);
    }
  }

  void other(uint8_t opcode) {
    switch (opcode) {
      case 0x0f:
        return escaped();
      case 0x40 ... 0x4f:
        return is_64_bit_ ? transfer(Flow::stops) : overwrite(opcode & 7);
      case 0x50 ... 0x57:
        return push(low_register(opcode));
      case 0x58 ... 0x5f:
        return pop(low_register(opcode));
      case 0x60:
      case 0x61:
        return push_or_pop_all(opcode == 0x60);
      case 0x68:
      case 0x6a:
        opcode == 0x68 ? number() : small_number();
        [[fallthrough]];
      case 0x9c:
        return move_stack(-1);
      case 0x9d:
        return move_stack(1);
      case 0x70 ... 0x7f:
      case 0xe0 ... 0xe3:
        return transfer(Flow::may_jump, small_number());
      case 0xe8:
        transfer(Flow::calls, reader_.read<int32_t>());
        if (effect_.distance != 0 || is_64_bit_) return;
        transfer(Flow::goes_on);  // This is how 32-bit code learns its own address.
        return move_stack(-1);
      case 0xe9:
        return transfer(Flow::jumps, reader_.read<int32_t>());
      case 0xeb:
        return transfer(Flow::jumps, small_number());
      case 0xc2:
        reader_.take(2);
        [[fallthrough]];
      case 0xc3:
        return transfer(Flow::leaves);
      case 0xc8:
        push(bp);
        move(Move::set, bp, sp, 0);
        move(Move::set, sp, sp, -int64_t{reader_.read<uint16_t>()});
        return transfer(byte() == 0 ? Flow::goes_on : Flow::stops);
      case 0xc9:
        move(Move::set, sp, bp, 0);
        return pop(bp);
      case 0x90 ... 0x97:
        if (low_register(opcode) == ax) return;
        overwrite(ax);
        return overwrite(low_register(opcode));
      case 0x98:
      case 0x99:
      case 0x9b:
      case 0x9e:
      case 0x9f:
      case 0xa4 ... 0xa7:
      case 0xaa ... 0xaf:
      case 0xd7:
      case 0xf5:
      case 0xf8 ... 0xfd:
        return;
      case 0xa0 ... 0xa3:
        reader_.take(word_size());
        return overwrite(ax);
      case 0xa8:
      case 0xa9:
      case 0xcd:
        opcode == 0xa9 ? number() : small_number();
        return;
      case 0xb0 ... 0xb7:
        byte();
        return overwrite(low_register(opcode), true);
      case 0xb8 ... 0xbf:
        return set_constant(low_register(opcode), rex_ & 8 ? reader_.read<int64_t>() : number());
      case 0x62:
      case 0xc4:
      case 0xc5:
        return vector(opcode);
      default:
        return with_operands(opcode);
    }
  }

  void push_or_pop_all(bool pushes) {
    if (is_64_bit_) return transfer(Flow::stops);
    if (pushes) move_stack(-8);
    for (const unsigned saved : {bx, bp, si, di})
      move(pushes ? Move::store : Move::load, saved, sp, (di - saved) * word_size());
    if (!pushes) move_stack(8);
  }

  void set_constant(unsigned target, int64_t constant) {
    if (is_16_bit_ || constant < 0 || constant > INT32_MAX) return overwrite(target);
    move(Move::set_constant, target, 0, constant);
  }

  void with_operands(uint8_t opcode) {
    read_operands();
    const bool is_byte = opcode % 2 == 0;
    switch (opcode) {
      case 0x80:
      case 0x81:
      case 0x83: {
        const int64_t amount = opcode == 0x81 ? number() : small_number();
        if (has_register_operand()) apply_number(extension(), operand_register(), amount, is_byte);
        return;
      }
      case 0x84:
      case 0x85:
      case 0x8c:
      case 0x8e:
      case 0xd8 ... 0xdf:
        return;
      case 0x86:
      case 0x87:
        overwrite(named_register(), is_byte);
        return overwrite_operand(is_byte);
      case 0x88 ... 0x8b:
        return copy(opcode >= 0x8a, is_byte);
      case 0x8d:
        if (!base_ || !is_whole_word()) return overwrite(named_register());
        return move(Move::set, named_register(), *base_, displacement_);
      case 0x8f:
        if (extension() != 0) return transfer(Flow::stops);
        return has_register_operand() ? pop(operand_register()) : move_stack(1);
      case 0x69:
      case 0x6b:
        opcode == 0x69 ? number() : small_number();
        [[fallthrough]];
      case 0x63:
        return overwrite(named_register());
      case 0xc7: {
        const int64_t constant = number();
        if (has_register_operand()) set_constant(operand_register(), constant);
        return;
      }
      case 0xc0:
      case 0xc1:
      case 0xc6:
        byte();
        [[fallthrough]];
      case 0xd0 ... 0xd3:
      case 0xfe:
        return overwrite_operand(is_byte);
      case 0xf6:
      case 0xf7:
        if (extension() >= 4) return overwrite(ax);
        if (extension() >= 2) return overwrite_operand(is_byte);
        is_byte ? small_number() : number();
        return;
      case 0xff:
        return call_jump_or_push();
      default:
        return transfer(Flow::stops);
    }
  }

  void copy(bool is_to_named, bool is_byte) {
    const bool is_followed = !is_byte && is_whole_word();
    if (is_followed && has_register_operand()) {
      move(Move::set, is_to_named ? named_register() : operand_register(),
           is_to_named ? operand_register() : named_register(), 0);
    } else if (is_followed && base_) {
      move(is_to_named ? Move::load : Move::store, named_register(), *base_, displacement_);
    } else if (is_to_named) {
      overwrite(named_register(), is_byte);
    } else {
      overwrite_operand(is_byte);
    }
  }

  void call_jump_or_push() {
    constexpr uint8_t jump_through_slot = 0x25, jump_through_slot_at_ebx = 0xa3;
    switch (extension()) {
      case 0:
      case 1:
        return overwrite_operand();
      case 2:
        return transfer(Flow::calls);
      case 4:
        return transfer(mod_rm_ == jump_through_slot || (!is_64_bit_ && mod_rm_ == jump_through_slot_at_ebx)
                            ? Flow::leaves
                            : Flow::jumps_indirectly);
      case 6:
        return move_stack(-1);
      default:
        return transfer(Flow::stops);
    }
  }

  void in_map(unsigned map, uint8_t opcode) {
    constexpr std::string_view with_number = "\x70\x71\x72\x73\xa4\xac\xba\xc2\xc4\xc5\xc6";
    constexpr uint8_t zero_upper = 0x77;
    if (map == 1 && opcode == zero_upper) return;
    read_operands();
    if (map == 3 || (map == 1 && with_number.find(static_cast<char>(opcode)) != std::string_view::npos)) byte();
  }

  void escaped() {
    switch (const uint8_t opcode = byte()) {
      case 0x05:  // syscall, rdtsc, sysenter and cpuid.
      case 0x31:
      case 0x34:
      case 0xa2:
        return overwrite(ax);
      case 0xc8 ... 0xcf:
        return overwrite(low_register(opcode));
      case 0x80 ... 0x8f:
        return transfer(Flow::may_jump, reader_.read<int32_t>());
      case 0x38:
        return in_map(2, byte());
      case 0x3a:
        return in_map(3, byte());
      case 0x40 ... 0x4f:
      case 0xaf:
      case 0xb6 ... 0xb8:
      case 0xbc ... 0xbf:
        read_operands();
        return overwrite(named_register());
      case 0x01:
      case 0x0d:
      case 0x10 ... 0x2f:
      case 0x50 ... 0x7f:
      case 0x90 ... 0x9f:
      case 0xa3 ... 0xa5:
      case 0xab ... 0xae:
      case 0xb0 ... 0xb5:
      case 0xba:
      case 0xbb:
      case 0xc0 ... 0xc7:
      case 0xd0 ... 0xfe:
        return in_map(1, opcode);
      default:
        return transfer(Flow::stops);
    }
  }

  // The VEX and EVEX encodings.
  void vector(uint8_t lead) {
    const ByteSpan fields = reader_.take(lead == 0xc5 ? 1 : lead == 0xc4 ? 2 : 3);
    const unsigned map = lead == 0xc5 || fields.empty() ? 1 : load<uint8_t>(fields.data()) & 7;
    map >= 1 && map <= 6 ? in_map(map, byte()) : transfer(Flow::stops);
  }

  size_t size_;
  ByteReader reader_;
  bool is_64_bit_;
  bool is_16_bit_ = false;
  bool has_odd_address_ = false;
  uint8_t rex_ = 0;
  uint8_t mod_rm_ = 0;
  std::optional<unsigned> base_;  // If the operand in memory is just that register plus the displacement.
  int64_t displacement_ = 0;
  InstructionEffect effect_;
};

}  // namespace

InstructionEffect decode_x86_effect(ByteSpan code, bool is_64_bit) {
  constexpr size_t longest = 15;
  return X86Decoder(code.first(std::min(code.size(), longest)), is_64_bit).decode();
}

}  // namespace sonde::image
