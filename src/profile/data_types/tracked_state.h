// What the registers and the stack slots of a function point to, at one of its instructions.
#pragma once
#include <algorithm>

#include "profile/data_types/type_table.h"
#include "profile/data_types/x86_operands.h"

namespace sonde::profile {

// To a place in an object, or in the stack frame.
struct Pointer {
  const Type* type = nullptr;
  int64_t offset = 0;        // If nothing else is known, what was last added.
  bool is_in_frame = false;  // The offset then counts from ObjectPlace::call_frame.
  bool is_in_array = false;  // It may have moved on by whole objects.

  bool is_known() const { return type || is_in_frame; }
  bool operator==(const Pointer&) const = default;

  Pointer moved(int64_t bytes) const {
    if (!is_known() || bytes < INT32_MIN || bytes > INT32_MAX) return {};
    Pointer next = *this;
    next.offset += bytes;
    const auto size = static_cast<int64_t>(type ? type->size() & INT32_MAX : 0);
    if (size > 0 && (is_in_array || !type->is_record())) next.offset = (next.offset % size + size) % size;
    return next;
  }
  Pointer indexed() const { return type ? Pointer{type, offset, false, true} : Pointer(); }

  static Pointer into(const Type* object, uint64_t offset) {
    if (!object || object->element()->size() == 0) return {};
    return Pointer{object->element(), 0, false, object->element() != object}.moved(static_cast<int64_t>(offset));
  }
  // What holds on both of two paths.
  static Pointer either(Pointer a, Pointer b) {
    if (a.type && a.type == b.type && a.is_in_array != b.is_in_array) a.is_in_array = b.is_in_array = true;
    return a == b ? a : Pointer();
  }
};

struct TrackedState {
  std::array<Pointer, x86::register_count> registers;
  std::map<int64_t, Pointer> spills;  // By their place in the frame.

  bool operator==(const TrackedState&) const = default;

  void meet(const TrackedState& other) {
    std::ranges::transform(registers, other.registers, registers.begin(), Pointer::either);
    for (auto& [place, held] : spills)
      held = other.spills.contains(place) ? Pointer::either(held, other.spills.at(place)) : Pointer();
    std::erase_if(spills, [](const auto& spill) { return !spill.second.is_known(); });
  }
  TrackedState frame_alone() const {
    TrackedState state;
    for (const int kept : {x86::rsp, x86::rbp}) {
      if (registers[kept].is_in_frame) state.registers[kept] = registers[kept];
    }
    return state;
  }
  void forget(std::initializer_list<int> numbers) {
    for (const int number : numbers) registers[number] = {};
  }
};

}  // namespace sonde::profile
