#include "image/unwind/frame_expression.h"

#include <dwarf.h>

#include "image/unwind/leb128.h"

namespace sonde::image {
namespace {

std::optional<uint64_t> apply_binary_operator(uint8_t opcode, uint64_t a, uint64_t b) {
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  switch (opcode) {
    case DW_OP_and:
      return a & b;
    case DW_OP_or:
      return a | b;
    case DW_OP_xor:
      return a ^ b;
    case DW_OP_plus:
      return a + b;
    case DW_OP_minus:
      return a - b;
    case DW_OP_mul:
      return a * b;
    case DW_OP_div:
      if (b == 0) return std::nullopt;
      return signed_b == -1 ? -a : static_cast<uint64_t>(signed_a / signed_b);
    case DW_OP_mod:
      return b == 0 ? std::nullopt : std::optional(a % b);
    case DW_OP_shl:
      return b < 64 ? a << b : 0;
    case DW_OP_shr:
      return b < 64 ? a >> b : 0;
    case DW_OP_shra:
      return signed_a >> std::min<uint64_t>(b, 63);
    case DW_OP_eq:
      return a == b;
    case DW_OP_ne:
      return a != b;
    case DW_OP_lt:
      return signed_a < signed_b;
    case DW_OP_le:
      return signed_a <= signed_b;
    case DW_OP_gt:
      return signed_a > signed_b;
    case DW_OP_ge:
      return signed_a >= signed_b;
    default:
      return std::nullopt;
  }
}

// Any fault fails the reader, which ends the run.
class ExpressionMachine {
 public:
  ExpressionMachine(ByteSpan code, const RegisterFile& registers, StackCopy memory)
      : code_(code), reader_(code), registers_(registers), memory_(memory) {}

  std::optional<uint64_t> run(std::optional<uint64_t> first) {
    if (first) push(first);
    for (size_t steps = 0; reader_.remaining() != 0; ++steps) {
      if (steps == max_steps) return std::nullopt;
      const auto opcode = reader_.read<uint8_t>();
      if (!run_load(opcode) && !run_stack_change(opcode)) run_arithmetic(opcode);
    }
    const uint64_t result = pop();
    return reader_.ok() ? std::optional(result) : std::nullopt;
  }

 private:
  static constexpr size_t max_steps = 256;

  bool run_load(uint8_t opcode) {
    switch (opcode) {
      case DW_OP_lit0 ... DW_OP_lit31:
        push(opcode - unsigned{DW_OP_lit0});
        break;
      case DW_OP_breg0 ... DW_OP_breg31:
        push_register_plus_offset(opcode - unsigned{DW_OP_breg0});
        break;
      case DW_OP_bregx:
        push_register_plus_offset(read_uleb128(reader_));
        break;
      case DW_OP_const1u:
        push(reader_.read<uint8_t>());
        break;
      case DW_OP_const1s:
        push(reader_.read<int8_t>());
        break;
      case DW_OP_const2u:
        push(reader_.read<uint16_t>());
        break;
      case DW_OP_const2s:
        push(reader_.read<int16_t>());
        break;
      case DW_OP_const4u:
        push(reader_.read<uint32_t>());
        break;
      case DW_OP_const4s:
        push(reader_.read<int32_t>());
        break;
      case DW_OP_const8u:
      case DW_OP_const8s:
        push(reader_.read<uint64_t>());
        break;
      case DW_OP_constu:
        push(read_uleb128(reader_));
        break;
      case DW_OP_consts:
        push(read_sleb128(reader_));
        break;
      case DW_OP_deref:
        push_memory(memory_.word_size);
        break;
      case DW_OP_deref_size:
        push_memory(reader_.read<uint8_t>());
        break;
      default:
        return false;
    }
    return true;
  }

  bool run_stack_change(uint8_t opcode) {
    switch (opcode) {
      case DW_OP_nop:
        break;
      case DW_OP_drop:
        pop();
        break;
      case DW_OP_dup:
        pick(0);
        break;
      case DW_OP_over:
        pick(1);
        break;
      case DW_OP_pick:
        pick(reader_.read<uint8_t>());
        break;
      case DW_OP_swap:
        sink_top(2);
        break;
      case DW_OP_rot:
        sink_top(3);
        break;
      case DW_OP_skip:
        jump_if(true);
        break;
      case DW_OP_bra:
        jump_if(pop() != 0);
        break;
      default:
        return false;
    }
    return true;
  }

  void run_arithmetic(uint8_t opcode) {
    const uint64_t top = pop();
    switch (opcode) {
      case DW_OP_abs:
        push(static_cast<int64_t>(top) < 0 ? -top : top);
        break;
      case DW_OP_neg:
        push(-top);
        break;
      case DW_OP_not:
        push(~top);
        break;
      case DW_OP_plus_uconst:
        push(top + read_uleb128(reader_));
        break;
      default:
        push(apply_binary_operator(opcode, pop(), top));
    }
  }

  void push(std::optional<uint64_t> value) {
    if (!value || depth_ == values_.size()) return reader_.fail();
    values_[depth_++] = *value;
  }
  uint64_t pop() {
    if (depth_ != 0) return values_[--depth_];
    reader_.fail();
    return 0;
  }
  void pick(size_t below_top) {
    if (below_top >= depth_) return reader_.fail();
    push(values_[depth_ - 1 - below_top]);
  }
  void sink_top(size_t count) {
    if (count > depth_) return reader_.fail();
    const auto top = std::span(values_).subspan(depth_ - count, count);
    std::ranges::rotate(top, top.end() - 1);
  }
  void push_register_plus_offset(uint64_t number) {
    const auto value = registers_.get(number);
    if (!value) return reader_.fail();
    push(*value + read_sleb128(reader_));
  }
  void push_memory(size_t size) {
    const std::byte* bytes = size == 0 || size > sizeof(uint64_t) ? nullptr : memory_.find(RuntimeAddress{pop()}, size);
    if (!bytes) return reader_.fail();
    uint64_t value = 0;
    std::memcpy(&value, bytes, size);
    push(value);
  }
  void jump_if(bool taken) {
    const auto distance = reader_.read<int16_t>();
    if (!taken || !reader_.ok()) return;
    const uint64_t target = code_.size() - reader_.remaining() + distance;
    reader_ = ByteReader(code_);
    reader_.take(target);
  }

  ByteSpan code_;
  ByteReader reader_;
  const RegisterFile& registers_;
  StackCopy memory_;
  std::array<uint64_t, 16> values_{};
  size_t depth_ = 0;
};

}  // namespace

std::optional<uint64_t> evaluate_frame_expression(std::string_view expression, const RegisterFile& registers,
                                                  StackCopy stack, std::optional<uint64_t> first) {
  return ExpressionMachine(as_bytes(expression), registers, stack).run(first);
}

}  // namespace sonde::image
