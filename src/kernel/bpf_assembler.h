// Writes small BPF programs, so that building sonde needs no compiler for them.
#pragma once
#include <linux/bpf.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace sonde::kernel {

class BpfAssembler {
 public:
  // A call takes r1 to r5, spoils them, and returns r0. r6 to r9 survive it.
  enum class Register : uint8_t { r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, frame };
  enum class Label : size_t {};

  // `operation` is such as BPF_MOV or BPF_ADD, on 64 bits.
  void compute(int operation, Register to, int32_t value) { emit(BPF_ALU64 | operation | BPF_K, to, {}, 0, value); }
  void compute(int operation, Register to, Register from) { emit(BPF_ALU64 | operation | BPF_X, to, from, 0, 0); }
  void set(Register to, int32_t value) { compute(BPF_MOV, to, value); }
  void set(Register to, Register from, int32_t plus = 0) {
    compute(BPF_MOV, to, from);
    if (plus != 0) compute(BPF_ADD, to, plus);
  }
  void set_wide(Register to, uint64_t value) { emit_wide(to, {}, value); }
  void set_map(Register to, int map_fd) { emit_wide(to, Register{BPF_PSEUDO_MAP_FD}, map_fd); }

  // `width` is BPF_B, BPF_H, BPF_W or BPF_DW.
  void load(int width, Register to, Register base, int offset) { emit(BPF_LDX | BPF_MEM | width, to, base, offset, 0); }
  void store(int width, Register base, int offset, Register from) {
    emit(BPF_STX | BPF_MEM | width, base, from, offset, 0);
  }
  void store(int width, Register base, int offset, int32_t value) {
    emit(BPF_ST | BPF_MEM | width, base, {}, offset, value);
  }

  void call(bpf_func_id helper) { emit(BPF_JMP | BPF_CALL, {}, {}, 0, helper); }

  Label new_label() {
    places_.push_back(0);
    return Label{places_.size() - 1};
  }
  void place(Label label) { places_[static_cast<size_t>(label)] = code_.size(); }
  // `condition` is such as BPF_JEQ.
  void jump_if(int condition, Register left, int32_t right, Label label) {
    jumps_.emplace_back(code_.size(), label);
    emit(BPF_JMP | condition | BPF_K, left, {}, 0, right);
  }
  void jump(Label label) { jump_if(BPF_JA, {}, 0, label); }

  // Ends the program by returning 0.
  std::vector<bpf_insn> finish() {
    set(Register::r0, 0);
    emit(BPF_JMP | BPF_EXIT, {}, {}, 0, 0);
    for (const auto& [at, label] : jumps_) {
      code_[at].off = static_cast<int16_t>(places_[static_cast<size_t>(label)] - at - 1);
    }
    return std::move(code_);
  }

 private:
  void emit(int opcode, Register to, Register from, int offset, int32_t value) {
    code_.push_back({static_cast<uint8_t>(opcode), static_cast<uint8_t>(to), static_cast<uint8_t>(from),
                     static_cast<int16_t>(offset), value});
  }
  void emit_wide(Register to, Register kind, uint64_t value) {
    emit(BPF_DW | BPF_IMM, to, kind, 0, static_cast<int32_t>(value));  // Its class, BPF_LD, is 0.
    emit(0, {}, {}, 0, static_cast<int32_t>(value >> 32));
  }

  std::vector<bpf_insn> code_;
  std::vector<size_t> places_;
  std::vector<std::pair<size_t, Label>> jumps_;
};

}  // namespace sonde::kernel
