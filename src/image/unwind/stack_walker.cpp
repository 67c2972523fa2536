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
        stack_{RuntimeAddress{sp_}, thread.stack, thread.deep ? &thread.deep->pages : nullptr, roles_.word_size} {}

  StackEnd run() {
    const auto pc = registers_.get(roles_.program_counter);
    if (!pc) return StackEnd::no_rule;
    if (!enter(*pc, false)) {
      walker_.frames_.push_back({RuntimeAddress{*pc}, false});
      return StackEnd::no_rule;
    }
    while (walker_.frames_.size() < max_frames) {
      const Position before = position();
      Stop stop = step();
      if (stop && *stop != StackEnd::entry_point) [[unlikely]]
        stop = try_without_entry(before, *stop);
      if (!stop) continue;
      walker_.ending_.has_unwind_entry = has_entry();
      walker_.ending_.is_in_runtime = rule_->kind == Kind::of_runtime;
      return *stop == StackEnd::copy_ended ? join_kernel_walk() : *stop;
    }
    return rule_->kind == Kind::outermost ? StackEnd::entry_point : StackEnd::too_many_frames;
  }

 private:
  using Kind = FrameRule::Kind;
  using Stop = std::optional<StackEnd>;        // Empty if the step was taken.
  static constexpr uint64_t lost_pointer = 1;  // Lies in no stack, so every use of it fails.
  static constexpr uint64_t largest_frame = 256 << 20;

  // All that a step which fails can have changed.
  struct Position {
    uint64_t sp, fp;
    bool sp_is_exact;
    size_t past_steps;
  };
  Position position() const { return {sp_, fp_, sp_is_exact_, walker_.past_steps_.size()}; }
  void go_back_to(const Position& earlier) {
    sp_ = earlier.sp;
    fp_ = earlier.fp;
    sp_is_exact_ = earlier.sp_is_exact;
    walker_.past_steps_.resize(std::min(walker_.past_steps_.size(), earlier.past_steps));
  }

  bool has_entry() const { return rule_->kind == Kind::simple || rule_->kind == Kind::general; }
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
    const bool is_of_runtime = thread_.runtime && thread_.runtime->owns(address, place.kind == MappedCode::Kind::file);
    const FrameRule& rule = is_of_runtime ? walker_.of_runtime_ : walker_.rule_at(place, as_caller);
    if (rule.kind == Kind::not_code) return false;
    callee_table_ = place_.table;
    place_ = place;
    rule_ = &rule;
    // Nothing called the stub that ends a signal handler: the handler returns to its first instruction.
    const bool is_signal_return = rule.is_signal_frame && rule.kind == Kind::general;
    walker_.frames_.push_back({RuntimeAddress{address}, as_caller && !is_signal_return, sp_});
    return true;
  }

  // The kernel reports no mapping for this page, which it puts last in the address space if it can.
  bool is_trampoline(uint64_t address) const {
    constexpr uint64_t on_x86_64 = 0x7fff'ffff'e000, on_arm64 = 0xffff'ffff'f000;
    if (thread_.deep && thread_.deep->trampoline != 0) return address == thread_.deep->trampoline;
    return address == (thread_.cpu == UnwindCpu::arm64 ? on_arm64 : on_x86_64) ||
           code_.find(RuntimeAddress{address}).kind == MappedCode::Kind::probe_trampoline;
  }

  // The address that a return probe has replaced in the current frame.
  std::optional<uint64_t> probed_return(uint64_t cfa) const {
    if (thread_.deep && thread_.deep->trampoline != 0) {
      const auto found = std::ranges::find(thread_.deep->probed_returns, cfa, &ProbedReturn::cfa);
      return found == thread_.deep->probed_returns.end() ? std::nullopt : std::optional(found->address);
    }
    // Since Linux 6.11 the kernel puts these back in its own walk, in turn. One that it passed by would shift the rest.
    const auto index = rule_->has_frame_record ? place_in_kernel_walk(cfa + rule_->frame_pointer_offset) : std::nullopt;
    if (!index || evidence_for(thread_.kernel_walk[*index]) == Evidence::against) return std::nullopt;
    return thread_.kernel_walk[*index];
  }

  Stop return_to(uint64_t address) {
    if (enter(address, !rule_->is_signal_frame)) [[likely]]
      return {};
    if (!is_trampoline(address)) return StackEnd::no_rule;
    if (const auto replaced = probed_return(sp_); replaced && enter(*replaced, true)) return {};
    walker_.ending_.met_return_probe = true;
    return StackEnd::no_rule;
  }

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
        return step_by_proposals(*rule_);
      case Kind::generated:
        return step_out_of_generated_code();
      case Kind::of_runtime:
        return step_by_runtime();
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
    // In a deep recursion the next frames are like this one, and none is in the cache.
    if (stack_.pages) __builtin_prefetch(stack_.find(RuntimeAddress{cfa + 12 * (cfa - sp_) + rule.return_offset}, 1));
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

  std::optional<uint64_t> general_cfa(const FrameRule& rule) const {
    if (!rule.cfa_expression.empty()) return evaluate_frame_expression(rule.cfa_expression, registers_, stack_);
    auto base = registers_.get(rule.cfa_register);
    if (base && rule.cfa_slot) base = read(*base + *rule.cfa_slot);
    return base ? std::optional(*base + rule.cfa_offset) : std::nullopt;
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

  // The registers must have caught up.
  tl::expected<RegisterFile, StackEnd> callers_registers(const FrameRule& rule) const {
    const auto cfa = general_cfa(rule);
    // In a frame that has made a call, the link register no longer holds that frame's own return address.
    if (!rule.find_saved(rule.return_register) && (is_caller() || thread_.cpu != UnwindCpu::arm64))
      return tl::unexpected(StackEnd::no_rule);
    RegisterFile caller = registers_;
    caller.set(roles_.stack_pointer, cfa);
    for (const SavedRegister& saved : rule.saved) {
      caller.set(saved.number, cfa ? callers_value(saved, *cfa) : std::nullopt);
    }
    const auto sp = caller.get(roles_.stack_pointer);
    const auto return_address = caller.get(rule.return_register);
    if (!sp || !return_address) {
      const bool is_beyond_copy =
          cfa ? rule.is_signal_frame || *cfa - sp_ < largest_frame : !rule.cfa_expression.empty();
      return tl::unexpected(is_beyond_copy ? StackEnd::copy_ended : StackEnd::no_rule);
    }
    // A signal can come from another stack, and an interrupted function may have pushed nothing.
    const bool stands_still = *sp == sp_ && (is_caller() || *return_address == raw(walker_.frames_.back().address));
    if (stands_still || (*sp < sp_ && !rule.is_signal_frame)) return tl::unexpected(StackEnd::no_rule);
    return caller;
  }

  Stop return_with(const RegisterFile& caller, const FrameRule& rule) {
    sp_ = *caller.get(roles_.stack_pointer);
    sp_is_exact_ = true;
    fp_ = caller.get(roles_.frame_pointer).value_or(lost_pointer);
    const Stop stop = return_to(*caller.get(rule.return_register));
    if (!stop) registers_ = caller;
    return stop;
  }

  Stop step_generally() {
    catch_up_registers();
    const auto caller = callers_registers(*rule_);
    if (caller) return return_with(*caller, *rule_);
    fp_ = lost_pointer;
    return caller.error();
  }

  enum class Evidence : uint8_t { against, none, in_favour };

  // Whether the call before a return address leads to the current frame's instruction.
  Evidence evidence_for(uint64_t return_address) const {
    const MappedCode caller = locate(return_address);
    if (walker_.rule_at(caller, true).kind == Kind::not_code) return Evidence::against;
    const auto target = caller.table ? caller.table->call_before(caller.address).target : std::nullopt;
    if (!target) return Evidence::none;
    const Reach& reach = caller.table->reach_of(*target);
    if (caller.table == place_.table && reach.contains(place_.address - uint64_t{is_caller()}))
      return Evidence::in_favour;
    return reach.is_open ? Evidence::none : Evidence::against;
  }

  // Stacks are full of old return addresses. So a proposal that rests on an assumption must be borne out by the call,
  // or else by the alignment that the ABI gives every call, and no other may be borne out as well.
  Stop step_by_proposals(const FrameRule& traced) {
    constexpr uint64_t call_alignment = 16;
    catch_up_registers();
    const FrameRule* chosen = nullptr;
    RegisterFile chosen_caller;
    bool has_rival = false, is_beyond_copy = false;
    for (const FrameRule& proposal : traced.proposals) {
      const auto caller = callers_registers(proposal);
      is_beyond_copy |= !caller && caller.error() == StackEnd::copy_ended;
      if (!caller) continue;
      if (traced.is_certain && &proposal == &traced.proposals.front()) return return_with(*caller, proposal);
      const uint64_t cfa = *caller->get(roles_.stack_pointer), address = *caller->get(proposal.return_register);
      const Evidence evidence = is_trampoline(address) ? Evidence::none : evidence_for(address);
      if (evidence == Evidence::against || (evidence == Evidence::none && cfa % call_alignment != 0)) continue;
      has_rival |= chosen && cfa != chosen_caller.get(roles_.stack_pointer);
      if (chosen) continue;
      chosen = &proposal;
      chosen_caller = *caller;
    }
    if (chosen && !has_rival && !is_beyond_copy) return return_with(chosen_caller, *chosen);
    if (!traced.has_frame_record) fp_ = lost_pointer;
    return is_beyond_copy ? StackEnd::copy_ended : StackEnd::no_rule;
  }

  // An entry that leads nowhere may be wrong, as in much assembly. Or it counts from a register that we do not have.
  Stop try_without_entry(const Position& before, StackEnd end) {
    const bool is_suspect = end == StackEnd::no_rule ||
                            (rule_->cfa_register == roles_.frame_pointer && before.fp - before.sp > largest_frame);
    if (!is_suspect || !has_entry() || rule_->is_signal_frame || walker_.ending_.met_return_probe || !place_.table)
      return end;
    const uint64_t fp = fp_;
    go_back_to(before);
    if (!step_by_proposals(place_.table->traced_rule_at(place_.address, is_caller()))) return {};
    fp_ = fp;
    return end;
  }

  // Steps without a rule leave no way to know the registers other than the stack and frame pointers.
  Stop return_without_rule(uint64_t address, uint64_t sp) {
    registers_.forget_all();
    walker_.past_steps_.clear();
    sp_ = sp;
    return return_to(address);
  }

  Stop step_by_frame_record() {
    if (fp_ % roles_.word_size != 0 || fp_ == 0 || (fp_ < sp_ && rule_->kind != Kind::stack_switch))
      return StackEnd::no_rule;
    const uint64_t record = fp_;
    const auto callers_fp = read(record);
    const auto return_address = read(record + roles_.word_size);
    if (!callers_fp || !return_address) return StackEnd::copy_ended;
    fp_ = *callers_fp;
    sp_is_exact_ = thread_.cpu != UnwindCpu::arm64;  // On arm64 the record can be anywhere in its frame.
    return return_without_rule(*return_address, record + 2 * uint64_t{roles_.word_size});
  }

  Stop step_by_runtime() {
    constexpr uint64_t usual_frame_size = 256;
    catch_up_registers();
    const StackFrame frame = walker_.frames_.back();
    walker_.named_.clear();
    const std::optional<FramePointers> caller =
        thread_.runtime->step({{raw(frame.address), sp_, fp_}, frame.is_caller, registers_, stack_}, walker_.named_);
    if (!walker_.named_.empty()) walker_.frames_.pop_back();
    bool is_caller = frame.is_caller;
    for (const RuntimeAddress address : walker_.named_) {
      if (walker_.frames_.size() == max_frames) return StackEnd::too_many_frames;
      walker_.frames_.push_back({address, std::exchange(is_caller, true), sp_});
    }
    if (!caller) {
      fp_ = lost_pointer;
      return read(sp_ + usual_frame_size) ? StackEnd::no_rule : StackEnd::copy_ended;
    }
    if (walker_.frames_.size() == max_frames) return StackEnd::too_many_frames;
    fp_ = caller->fp;
    sp_is_exact_ = true;
    return return_without_rule(caller->pc, caller->sp);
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

  // The nearest slot with a return into the interpreter, from a call through a pointer.
  std::optional<uint64_t> slot_of_return_to_interpreter() const {
    constexpr uint64_t call_alignment = 16, max_pushed = 128;
    if (thread_.cpu != UnwindCpu::x86_64 || !thread_.deep || !thread_.deep->script.jit_only_pushes) return std::nullopt;
    const UnwindTable* interpreter = find(thread_.deep->script.evaluator[0].start, false).table;
    for (uint64_t slot = sp_ | 8; interpreter && slot - sp_ <= max_pushed; slot += call_alignment) {
      const MappedCode caller = find(read(slot).value_or(0), true);
      const CallSite call = caller.table == interpreter ? interpreter->call_before(caller.address) : CallSite();
      if (call.is_call && !call.target) return slot;
    }
    return std::nullopt;
  }

  Stop step_out_of_generated_code() {
    if (const auto slot = slot_of_return_to_interpreter()) return return_without_rule(*read(*slot), *slot + 8);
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

  // Repeats the kernel's walk over the copy. Gives the index of the address that it read from that frame record, or
  // nothing if it did not come by there.
  std::optional<size_t> place_in_kernel_walk(uint64_t wanted) const {
    constexpr uint64_t unsigned_bits = (1ULL << 39) - 1;
    const std::span<const uint64_t> walk = thread_.kernel_walk;
    auto record = thread_.registers.get(roles_.frame_pointer);
    // At a probe on a function's first instruction, the kernel first adds the address on top of the stack.
    const bool has_extra = record && thread_.cpu != UnwindCpu::arm64 && !walk.empty() &&
                           read(raw(stack_.start)) == walk[0] && read(*record + roles_.word_size) != walk[0];
    for (size_t index = has_extra; record && index < walk.size(); ++index) {
      if (*record == wanted) return index;
      const auto address = read(*record + roles_.word_size);
      if (!address || (((*address ^ walk[index]) & unsigned_bits) != 0 && !is_trampoline(*address))) break;
      record = read(*record);
    }
    return std::nullopt;
  }

  // The kernel's next address is right for as long as each frame is known to keep a frame record.
  StackEnd join_kernel_walk() {
    const auto first = fp_ != lost_pointer ? place_in_kernel_walk(fp_) : std::nullopt;
    if (!first) return StackEnd::copy_ended;
    for (const uint64_t address : thread_.kernel_walk.subspan(*first)) {
      if (walker_.frames_.size() == max_frames) return StackEnd::too_many_frames;
      const bool skips_a_frame = rule_->kind == Kind::undescribed && evidence_for(address) == Evidence::against;
      if (skips_a_frame || !enter(address, !rule_->is_signal_frame)) return StackEnd::copy_ended;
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

std::optional<UnreadRange> StackWalker::unread_range(const ThreadSnapshot& thread) const {
  constexpr uint64_t min_size = 32 << 10;
  const RegisterRoles roles = register_roles(thread.cpu);
  if (!thread.deep || roles.word_size != sizeof(uint64_t)) return std::nullopt;
  const StackCopy stack{RuntimeAddress{thread.registers.get(roles.stack_pointer).value_or(0)}, thread.stack,
                        &thread.deep->pages};
  UnreadRange largest;
  for (size_t index = 1; index < past_steps_.size(); ++index) {
    const PastStep &callee = past_steps_[index - 1], &frame = past_steps_[index];
    if (frame.cfa - callee.cfa < std::max(min_size, largest.end - largest.start)) continue;
    // Registers are saved together, at one end of a frame or the other.
    const auto [lowest, highest] = std::ranges::minmax(frame.rule->saved, {}, &SavedRegister::operand);
    const uint64_t saved_start = frame.cfa + lowest.operand, saved_end = frame.cfa + highest.operand + sizeof(uint64_t);
    const bool is_below = saved_start - callee.cfa > frame.cfa - saved_end;
    largest = {.start = is_below ? callee.cfa : saved_end,
               .end = is_below ? saved_start : frame.cfa,
               .inner_slot = callee.cfa + callee.rule->return_offset,
               .outer_slot = frame.cfa + frame.rule->return_offset};
  }
  const auto inner = stack.word_at(RuntimeAddress{largest.inner_slot}),
             outer = stack.word_at(RuntimeAddress{largest.outer_slot});
  if (largest.end < largest.start + min_size || !inner || !outer) return std::nullopt;
  largest.inner_value = *inner;
  largest.outer_value = *outer;
  return largest;
}

StackEnd StackWalker::walk(const ThreadSnapshot& thread, CodeMap& code) {
  frames_.clear();
  past_steps_.clear();
  ending_ = {};
  return Walk(*this, thread, code).run();
}

}  // namespace sonde::image
