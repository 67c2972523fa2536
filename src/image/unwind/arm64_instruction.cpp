#include "image/unwind/instruction_effect.h"

namespace sonde::image {
namespace {

class Arm64Decoder {
 public:
  explicit Arm64Decoder(uint32_t word) : word_(word) {}

  InstructionEffect decode() {
    const unsigned group = field(25, 4);
    if (group >> 1 == 0b100) {
      with_number();
    } else if (group >> 1 == 0b101) {
      branch_or_system();
    } else if ((group & 0b0101) == 0b0100) {
      memory();
    } else if ((group & 0b0111) == 0b0101) {
      with_registers();
    } else if (is(0xffa0f800, 0x04205000)) {  // Adds a multiple of the vector length.
      overwrite_or_sp(target());
    } else if (word_ >> 16 == 0) {
      effect_.flow = Flow::stops;
    }
    return effect_;
  }

 private:
  using Flow = InstructionEffect::Flow;
  using Move = InstructionEffect::Move::Kind;
  static constexpr unsigned zero = 31;  // Or the stack pointer, as each instruction has it.

  bool is(uint32_t mask, uint32_t bits) const { return (word_ & mask) == bits; }
  unsigned field(unsigned lowest, unsigned width) const { return word_ >> lowest & ((1U << width) - 1); }
  int64_t signed_field(unsigned lowest, unsigned width) const {
    return static_cast<int32_t>(word_ << (32 - lowest - width)) >> (32 - width);
  }
  unsigned target() const { return field(0, 5); }
  unsigned base() const { return field(5, 5); }
  unsigned other() const { return field(16, 5); }

  void overwrite_or_sp(unsigned number) { effect_.overwritten |= uint64_t{1} << number; }
  void overwrite(unsigned number) {
    if (number != zero) overwrite_or_sp(number);
  }
  void transfer(Flow flow, int64_t instructions) {
    effect_.flow = flow;
    effect_.is_direct = true;
    effect_.distance = 4 * (instructions - 1);
  }

  void with_number() {
    if (is(0xbf800000, 0x91000000)) {  // add and sub.
      const int64_t amount = int64_t{field(10, 12)} << 12 * field(22, 1);
      effect_.add(Move::set, target(), base(), field(30, 1) ? -amount : amount);
    } else if (is(0x7fe00000, 0x52800000) && target() != zero) {
      effect_.add(Move::set_constant, target(), 0, field(5, 16));
    } else if (is(0xff800000, 0x92000000)) {  // and, with which the stack is aligned.
      overwrite_or_sp(target());
    } else {
      overwrite(target());
    }
  }

  void with_registers() {
    if (is(0xffe0ffe0, 0xaa0003e0) && target() != zero && other() != zero) {
      effect_.add(Move::set, target(), other(), 0);
    } else if (is(0xbfe0fc00, 0x8b206000) && other() != zero) {  // The forms of add and sub that can name sp.
      effect_.add(field(30, 1) ? Move::subtract : Move::add, target(), base(), other());
    } else if (is(0xbfe00000, 0x8b200000)) {
      overwrite_or_sp(target());
    } else if (!is(0x1fe00000, 0x1a400000) && !is(0xffff0000, 0xdac10000)) {  // Comparisons, and signing.
      overwrite(target());
    }
  }

  void branch_or_system() {
    constexpr unsigned first_scratch = 16;
    if (is(0x7c000000, 0x14000000)) {
      transfer(field(31, 1) ? Flow::calls : Flow::jumps, signed_field(0, 26));
    } else if (is(0xff000000, 0x54000000) || is(0x7e000000, 0x34000000)) {
      transfer(Flow::may_jump, signed_field(5, 19));
    } else if (is(0x7e000000, 0x36000000)) {
      transfer(Flow::may_jump, signed_field(5, 14));
    } else if (is(0xfe000000, 0xd6000000)) {
      const unsigned kind = field(21, 2);
      // Linkage stubs and tail calls go through x16 and x17.
      const bool leaves = kind == 2 || (base() & ~1U) == first_scratch;
      effect_.flow = kind == 1 ? Flow::calls : leaves ? Flow::leaves : Flow::jumps_indirectly;
    } else if (is(0xff000000, 0xd4000000) && !is(0xffe0001f, 0xd4000001)) {  // Any trap but a system call.
      effect_.flow = Flow::stops;
    }
  }

  void transfer_register(unsigned number, int64_t offset, bool is_word, bool loads) {
    if (field(26, 1) || number == zero) return;  // That bit selects the vector registers.
    if (is_word) {
      effect_.add(loads ? Move::load : Move::store, number, base(), offset);
    } else if (loads) {
      overwrite(number);
    }
  }

  void memory() {
    if (is(0x3a000000, 0x28000000)) return pair();
    if (is(0xbfbf0000, 0x0c9f0000)) {  // Whole vectors, after which the base moves on.
      constexpr std::array<uint8_t, 16> counts = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
      return effect_.add(Move::set, base(), base(), counts[field(12, 4)] * (field(30, 1) ? 16 : 8));
    }
    if (!is(0x3a000000, 0x38000000)) return;
    const bool is_doubleword = field(30, 2) == 3, loads = field(22, 2) != 0;
    if (is_doubleword && field(23, 1)) return;  // A prefetch.
    if (field(24, 1)) return transfer_register(target(), int64_t{field(10, 12)} * 8, is_doubleword, loads);
    if (field(21, 1)) return transfer_register(target(), 0, false, loads);
    const int64_t offset = signed_field(12, 9);
    transfer_register(target(), field(10, 2) == 1 ? 0 : offset, is_doubleword, loads);
    if (field(10, 1)) effect_.add(Move::set, base(), base(), offset);
  }

  void pair() {
    const unsigned size_bits = field(30, 2);
    const int64_t size = 4 << (field(26, 1) ? size_bits : size_bits >> 1);
    const int64_t offset = signed_field(15, 7) * size, first = field(23, 2) == 1 ? 0 : offset;
    const bool loads = field(22, 1) != 0;
    transfer_register(target(), first, size == 8, loads);
    transfer_register(field(10, 5), first + size, size == 8 && !(loads && target() == base() && base() != zero), loads);
    if (field(23, 1)) effect_.add(Move::set, base(), base(), offset);
  }

  uint32_t word_;
  InstructionEffect effect_{.flow = Flow::goes_on, .length = 4};
};

}  // namespace

InstructionEffect decode_arm64_effect(ByteSpan code) {
  return code.size() < sizeof(uint32_t) ? InstructionEffect() : Arm64Decoder(load<uint32_t>(code.data())).decode();
}

}  // namespace sonde::image
