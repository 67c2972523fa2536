#include "image/unwind/stack_walker.h"

#include "image/unwind/frame_expression.h"

namespace sonde::image {

const FrameRule& StackWalker::rule_at(const MappedCode& place, bool is_caller) {
  const bool is_generated = place.kind == MappedCode::Kind::generated;
  if (!place.table) return is_generated ? generated_ : place.kind == MappedCode::Kind::file ? unreadable_ : not_code_;

  const uint64_t key = raw(place.address) << 1 | uint64_t{is_caller};
  const uint64_t hash = (key ^ reinterpret_cast<uintptr_t>(place.table) << 16) * 0x9e3779b97f4a7c15;
  CachedRule& cached = cache_[hash >> (64 - std::countr_zero(cache_size))];
  if (cached.table != place.table || cached.key != key) [[unlikely]] {
    const FrameRule& rule = place.table->rule_at(place.address, is_caller);
    cached = {place.table, key, is_generated && rule.kind == FrameRule::Kind::unknown ? &generated_ : &rule};
  }
  return *cached.rule;
}

class StackWalker::Walk {
 public:
  Walk(StackWalker& walker, const ThreadSnapshot& thread, CodeMap& code)
      : walker_(walker),
        thread_(thread),
        code_(code),
        roles_(register_roles(thread.cpu)),
        registers_(thread.registers),
        sp_(registers_.get(roles_.stack_pointer).value_or(0)),
        fp_(registers_.get(roles_.frame_pointer).value_or(lost_pointer)),
        stack_{RuntimeAddress{sp_}, thread.stack} {}

  StackEnd run() {
    const auto pc = registers_.get(roles_.program_counter);
    if (!pc) return StackEnd::no_rule;
    if (!enter(*pc, false)) {
      walker_.frames_.push_back({RuntimeAddress{*pc}, false});
      return StackEnd::no_rule;
    }
    while (walker_.frames_.size() < max_frames) {
      if (const Stop stop = step()) {
        walker_.ending_.has_unwind_entry = rule_->kind == Kind::simple || rule_->kind == Kind::general;
        return *stop == StackEnd::copy_ended ? join_kernel_walk() : *stop;
      }
    }
    return StackEnd::no_rule;
  }

 private:
  using Kind = FrameRule::Kind;
  using Stop = std::optional<StackEnd>;        // Empty if the step was taken.
  static constexpr uint64_t lost_pointer = 1;  // Lies in no stack, so every use of it fails.

  std::optional<uint64_t> read(uint64_t address) const { return stack_.word_at(RuntimeAddress{address}); }
  bool is_caller() const { return walker_.frames_.back().is_caller; }

  // A call can be the last instruction of its mapping.
  MappedCode find(uint64_t address, bool as_caller) const {
    MappedCode place = code_.find(RuntimeAddress{address - uint64_t{as_caller}});
    place.address = place.address + uint64_t{as_caller};
    return place;
  }

  // On arm64 a return address can carry a signature above the address, whose width depends on the kernel's build.
  MappedCode locate(uint64_t& address, bool as_caller = true) const {
    MappedCode place = find(address, as_caller);
    if (place.kind != MappedCode::Kind::nothing || thread_.cpu != UnwindCpu::arm64 || !as_caller) return place;
    for (const unsigned bits : {52, 48, 47, 42, 39}) {
      address &= (1ULL << bits) - 1;
      place = find(address, true);
      if (place.kind != MappedCode::Kind::nothing) break;
    }
    return place;
  }

  // Adds the next frame, unless no frame can stand at that address.
  bool enter(uint64_t address, bool as_caller) {
    const MappedCode place = locate(address, as_caller);
    const FrameRule& rule = walker_.rule_at(place, as_caller);
    if (rule.kind == Kind::not_code) {
      walker_.ending_.rejected_address = RuntimeAddress{address};
      return false;
    }
    callee_table_ = place_.table;
    place_ = place;
    rule_ = &rule;
    // Nothing called the stub that ends a signal handler: the handler returns to its first instruction.
    const bool is_signal_return = rule.is_signal_frame && rule.kind == Kind::general;
    walker_.frames_.push_back({RuntimeAddress{address}, as_caller && !is_signal_return});
    return true;
  }

  Stop return_to(uint64_t address) { return enter(address, !rule_->is_signal_frame) ? Stop() : StackEnd::no_rule; }

  Stop step() {
    if (rule_->kind == Kind::simple) [[likely]]
      return step_simply();
    switch (rule_->kind) {
      case Kind::general:
        return step_generally();
      case Kind::outermost:
        return StackEnd::entry_point;
      case Kind::stack_switch:
        return step_by_frame_record();
      case Kind::undescribed:
        return step_out_of_undescribed_code();
      case Kind::generated:
        return step_out_of_generated_code();
      default:
        return StackEnd::no_rule;
    }
  }

  // Only the frame pointer and the return address are read.
  Stop step_simply() {
    const FrameRule& rule = *rule_;
    uint64_t cfa = (rule.cfa_register == roles_.frame_pointer ? fp_ : sp_) + rule.cfa_offset;
    if (!sp_is_exact_ && rule.cfa_register == roles_.stack_pointer) [[unlikely]] {
      if (!rule.has_frame_record) return StackEnd::no_rule;
      cfa = fp_ - rule.frame_pointer_offset;
    }
    if (cfa <= sp_) return StackEnd::no_rule;
    const auto return_address = read(cfa + rule.return_offset);
    if (!return_address) {
      const bool has_record = rule.has_frame_record && fp_ == cfa + rule.frame_pointer_offset;
      if (!has_record) fp_ = lost_pointer;
      return StackEnd::copy_ended;
    }
    const uint64_t slot = cfa + rule.frame_pointer_offset;
    if (rule.frame_pointer_offset != 0 && !(rule.may_lack_frame_record && fp_ != slot)) {
      fp_ = saved_at(slot, fp_).value_or(lost_pointer);
    }
    walker_.past_steps_.push_back({&rule, cfa});
    sp_ = cfa;
    sp_is_exact_ = true;
    return return_to(*return_address);
  }

  // Compilers do not record the pops of an epilogue, so a slot just below the stack pointer is one that has been
  // popped: its register has the caller's value again.
  std::optional<uint64_t> saved_at(uint64_t slot, std::optional<uint64_t> current) const {
    constexpr uint64_t red_zone = 128;
    return raw(stack_.start) - slot - 1 < red_zone ? current : read(slot);
  }

  void catch_up_registers() {
    for (const PastStep& past : walker_.past_steps_) {
      for (const SavedRegister& saved : past.rule->saved) {
        registers_.set(saved.number, saved_at(past.cfa + saved.operand, registers_.get(saved.number)));
      }
    }
    walker_.past_steps_.clear();
    registers_.set(roles_.stack_pointer, sp_is_exact_ ? std::optional(sp_) : std::nullopt);
    registers_.set(roles_.frame_pointer, fp_ != lost_pointer ? std::optional(fp_) : std::nullopt);
    registers_.set(roles_.program_counter, raw(walker_.frames_.back().address));
  }

  std::optional<uint64_t> general_cfa() const {
    if (!rule_->cfa_expression.empty()) return evaluate_frame_expression(rule_->cfa_expression, registers_, stack_);
    const auto base = registers_.get(rule_->cfa_register);
    return base ? std::optional(*base + rule_->cfa_offset) : std::nullopt;
  }

  std::optional<uint64_t> callers_value(const SavedRegister& saved, uint64_t cfa) const {
    using RegisterRule = SavedRegister::RegisterRule;
    switch (saved.place) {
      case RegisterRule::at_offset:
        return saved_at(cfa + saved.operand, registers_.get(saved.number));
      case RegisterRule::is_offset:
        return cfa + saved.operand;
      case RegisterRule::in_register:
        return registers_.get(saved.operand);
      case RegisterRule::is_expression:
        return evaluate_frame_expression(saved.expression, registers_, stack_, cfa);
      case RegisterRule::at_expression: {
        const auto slot = evaluate_frame_expression(saved.expression, registers_, stack_, cfa);
        // gcc keeps "saved at the frame pointer" in force after an epilogue has restored that register.
        const bool is_stale = saved.number == roles_.frame_pointer && slot == fp_ && !is_caller() &&
                              !rule_->is_signal_frame && fp_ - sp_ >= cfa - sp_;
        return is_stale ? slot : slot ? saved_at(*slot, registers_.get(saved.number)) : std::nullopt;
      }
      default:
        return std::nullopt;
    }
  }

  Stop step_generally() {
    const FrameRule& rule = *rule_;
    catch_up_registers();
    const auto cfa = general_cfa();
    // In a frame that has made a call, the link register no longer holds that frame's own return address.
    if (!rule.find_saved(rule.return_register) && (is_caller() || thread_.cpu == UnwindCpu::x86_64)) {
      return StackEnd::no_rule;
    }
    RegisterFile caller = registers_;
    caller.set(roles_.stack_pointer, cfa);
    for (const SavedRegister& saved : rule.saved) {
      caller.set(saved.number, cfa ? callers_value(saved, *cfa) : std::nullopt);
    }
    const auto sp = caller.get(roles_.stack_pointer);
    const auto return_address = caller.get(rule.return_register);
    if (!sp || !return_address) {
      fp_ = lost_pointer;
      return cfa || !rule.cfa_expression.empty() ? StackEnd::copy_ended : StackEnd::no_rule;
    }
    // A signal can come from another stack, and an interrupted function may have pushed nothing.
    const bool stands_still = *sp == sp_ && (is_caller() || *return_address == raw(walker_.frames_.back().address));
    if (stands_still || (*sp < sp_ && !rule.is_signal_frame)) return StackEnd::no_rule;
    registers_ = caller;
    sp_ = *sp;
    sp_is_exact_ = true;
    fp_ = caller.get(roles_.frame_pointer).value_or(lost_pointer);
    return return_to(*return_address);
  }

  // Steps without a rule leave no way to know the registers other than the stack and frame pointers.
  Stop return_without_rule(uint64_t address, uint64_t sp) {
    registers_.forget_all();
    walker_.past_steps_.clear();
    sp_ = sp;
    return return_to(address);
  }

  Stop step_by_frame_record() {
    if (fp_ % 8 != 0 || fp_ == 0 || (fp_ < sp_ && rule_->kind != Kind::stack_switch)) return StackEnd::no_rule;
    const uint64_t record = fp_;
    const auto callers_fp = read(record);
    const auto return_address = read(record + 8);
    if (!callers_fp || !return_address) return StackEnd::copy_ended;
    if (skips_a_frame(*return_address)) return StackEnd::no_rule;
    fp_ = *callers_fp;
    sp_is_exact_ = thread_.cpu == UnwindCpu::x86_64;  // On arm64 the record can be anywhere in its frame.
    return return_without_rule(*return_address, record + 16);
  }

  // If undescribed code has kept no frame record, then the one at hand is that of some caller further up. That shows
  // when the call that made it went straight to a function which has an unwind entry.
  bool skips_a_frame(uint64_t return_address) const {
    if (rule_->kind != Kind::undescribed) return false;
    const MappedCode caller = locate(return_address);
    const auto target = caller.table ? caller.table->call_before(caller.address).target : std::nullopt;
    return target && !caller.table->is_linkage_stub(*target) && caller.table->function_at(*target);
  }

  // A function that has touched no stack yet, and was called directly.
  std::optional<uint64_t> return_address_of_frameless_leaf() const {
    if (is_caller()) return std::nullopt;
    auto address = thread_.cpu == UnwindCpu::x86_64 ? read(sp_) : registers_.get(roles_.return_address);
    const MappedCode caller = address ? locate(*address) : MappedCode();
    const auto target = caller.table == place_.table ? caller.table->call_before(caller.address).target : std::nullopt;
    if (!target || *target < rule_->frameless_from || *target > place_.address) return std::nullopt;
    const bool is_from_own_call = caller.address > *target && caller.address <= place_.address;
    return is_from_own_call ? std::nullopt : address;
  }

  bool is_return_address(uint64_t address) const {
    return walker_.rule_at(locate(address), true).kind != Kind::not_code;
  }

  Stop step_out_of_undescribed_code() {
    if (const std::optional<TracedFrame>& traced = rule_->traced) {
      const uint64_t slot = sp_ + traced->return_offset;
      if (const auto address = read(slot); address && is_return_address(*address)) {
        if (traced->frame_pointer == TracedFrame::FramePointer::lost) fp_ = lost_pointer;
        if (traced->frame_pointer == TracedFrame::FramePointer::saved) {
          fp_ = read(sp_ + traced->frame_pointer_offset).value_or(lost_pointer);
        }
        return return_without_rule(*address, slot + 8);
      }
    }
    if (const auto address = return_address_of_frameless_leaf()) {
      return return_without_rule(*address, thread_.cpu == UnwindCpu::x86_64 ? sp_ + 8 : sp_);
    }
    return rule_->follows_prologue ? step_by_frame_record() : StackEnd::no_rule;
  }

  std::optional<uint64_t> python_return_address_at(uint64_t slot) const {
    auto address = read(slot);
    const MappedCode caller = address ? locate(*address) : MappedCode();
    if (!caller.table || !caller.table->is_python()) return std::nullopt;
    return caller.table->call_before(caller.address).is_call ? address : std::nullopt;
  }

  // The interpreter calls a trampoline, which calls the interpreter back with one word pushed. On
  // x86-64 that word is padding in some versions and the frame pointer in others.
  bool may_be_python_trampoline() const {
    return thread_.cpu == UnwindCpu::x86_64 && (!is_caller() || (callee_table_ && callee_table_->is_python()));
  }

  Stop step_out_of_generated_code() {
    if (!may_be_python_trampoline() || fp_ == sp_) return step_by_frame_record();
    if (is_caller() && !read(sp_ + 8)) {
      fp_ = lost_pointer;
      return StackEnd::copy_ended;
    }
    const auto after_push = python_return_address_at(sp_ + 8);
    const auto before_push = is_caller() ? std::nullopt : python_return_address_at(sp_);
    if (!after_push && !before_push) return step_by_frame_record();
    // The stack pointer is a multiple of 16 before a call, which tells a return address from a stale copy of one.
    const bool has_pushed = sp_ % 16 == 0;
    const auto address = has_pushed ? after_push : before_push;
    return address ? return_without_rule(*address, sp_ + (has_pushed ? 16 : 8)) : StackEnd::no_rule;
  }

  // Repeats the kernel's walk over the copy. Gives the index of the address that it read from our frame's record, or
  // nothing if it did not come by there.
  std::optional<size_t> place_in_kernel_walk() const {
    auto record = thread_.registers.get(roles_.frame_pointer);
    for (size_t index = 0; record && index < thread_.kernel_walk.size(); ++index) {
      if (*record == fp_) return index;
      constexpr uint64_t unsigned_bits = (1ULL << 39) - 1;
      const auto return_address = read(*record + 8);
      if (!return_address || ((*return_address ^ thread_.kernel_walk[index]) & unsigned_bits) != 0) break;
      record = read(*record);
    }
    return std::nullopt;
  }

  // The kernel's next address is right for as long as each frame is known to keep a frame record.
  StackEnd join_kernel_walk() {
    const auto first = fp_ != lost_pointer ? place_in_kernel_walk() : std::nullopt;
    if (!first) return StackEnd::copy_ended;
    for (const uint64_t address : thread_.kernel_walk.subspan(*first)) {
      if (skips_a_frame(address) || !enter(address, !rule_->is_signal_frame)) return StackEnd::copy_ended;
      if (rule_->kind == Kind::outermost) return StackEnd::entry_point;
      if (!rule_->has_frame_record || (rule_->kind == Kind::generated && may_be_python_trampoline()))
        return StackEnd::copy_ended;
    }
    walker_.ending_.used_up_kernel_walk = true;
    return StackEnd::copy_ended;
  }

  StackWalker& walker_;
  const ThreadSnapshot& thread_;
  CodeMap& code_;
  RegisterRoles roles_;
  RegisterFile registers_;  // As they were before the walker's past steps.
  uint64_t sp_;
  uint64_t fp_;
  bool sp_is_exact_ = true;  // Otherwise it is a lower bound.
  StackCopy stack_;
  MappedCode place_;
  const FrameRule* rule_ = nullptr;
  const UnwindTable* callee_table_ = nullptr;
};

StackEnd StackWalker::walk(const ThreadSnapshot& thread, CodeMap& code) {
  frames_.clear();
  past_steps_.clear();
  ending_ = {};
  return Walk(*this, thread, code).run();
}

}  // namespace sonde::image
