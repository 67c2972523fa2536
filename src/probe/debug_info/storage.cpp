#include "probe/debug_info/storage.h"

#include <span>

#include <fmt/format.h>

#include "image/unwind/frame_program.h"

namespace sonde::probe {
namespace {

using Expression = std::span<Dwarf_Op>;

Failure optimized_out() { return fail({}, "it is optimized out there"); }
Failure computed() { return fail({}, "it is optimized out there, and only a debugger could work out its value"); }

Expression expression_at(Dwarf_Attribute* attribute, LinkAddress address) {
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  return dwarf_getlocation_addr(attribute, raw(address), &operations, &count, 1) == 1 ? Expression(operations, count)
                                                                                      : Expression();
}

// Compilers may start a parameter's locations only after the instructions that tracing and branch protection need.
Expression expression_after_entry_hook(Dwarf_Attribute* attribute, const Site& site) {
  constexpr uint64_t longest_hook = 12;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocations(attribute, 0, &base, &start, &end, &operations, &count) <= 0) return {};
  return LinkAddress{start} - site.address <= longest_hook ? Expression(operations, count) : Expression();
}

std::optional<uint64_t> register_in(const Dwarf_Op& operation) {
  if (operation.atom >= DW_OP_reg0 && operation.atom <= DW_OP_reg31) return operation.atom - int{DW_OP_reg0};
  return operation.atom == DW_OP_regx ? std::optional(operation.number) : std::nullopt;
}

// Runs a location expression on values that are not known yet.
class Evaluator {
 public:
  Evaluator(Target& target, const Site& site, Dwarf_Attribute& attribute)
      : target_(target), site_(site), attribute_(attribute) {}

  Result<Storage> run(Expression expression) {
    if (expression.empty()) return optimized_out();
    if (const auto number = register_in(expression.front())) return Storage{SONDE_TRY(in_register(*number, 0))};
    for (Dwarf_Op& operation : expression) {
      if (operation.atom == DW_OP_stack_value) return Storage{SONDE_TRY(pop())};
      stack_.push_back(SONDE_TRY(result_of(operation)));
    }
    return Storage{SONDE_TRY(pop()), true};
  }

 private:
  Result<Value> pop() {
    if (stack_.empty()) return computed();
    Value value = std::move(stack_.back());
    stack_.pop_back();
    return value;
  }

  Result<Value> in_register(uint64_t number, uint64_t offset) const {
    auto operand = register_operand(target_.machine(), number);
    if (!operand) return fail({}, "it is in a register that probes cannot read, such as one for floating point");
    return Value{Value::Base::operand, *std::move(operand), offset};
  }

  Result<Value> result_of(Dwarf_Op& operation) {
    const uint8_t atom = operation.atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) return Value{.number = atom - uint64_t{DW_OP_lit0}};
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return Value{.number = operation.number};
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) return in_register(atom - uint64_t{DW_OP_breg0}, operation.number);
    switch (atom) {
      case DW_OP_bregx:
        return in_register(operation.number, operation.number2);
      case DW_OP_addr:
        return Value{.base = Value::Base::load_bias, .number = operation.number};
      case DW_OP_addrx:
      case DW_OP_GNU_addr_index: {
        Dwarf_Attribute indexed;
        Dwarf_Addr address = 0;
        if (dwarf_getlocation_attr(&attribute_, &operation, &indexed) != 0 || dwarf_formaddr(&indexed, &address) != 0)
          return optimized_out();
        return Value{.base = Value::Base::load_bias, .number = address};
      }
      case DW_OP_fbreg:
        return sum(SONDE_TRY(frame_base()), {.number = operation.number});
      case DW_OP_call_frame_cfa:
        return frame_address();
      case DW_OP_plus_uconst:
        return sum(SONDE_TRY(pop()), {.number = operation.number});
      case DW_OP_plus:
      case DW_OP_minus: {
        Value right = SONDE_TRY(pop());
        if (atom == DW_OP_minus) right.number = -right.number;
        return sum(SONDE_TRY(pop()), right);
      }
      case DW_OP_deref:
        return Value{Value::Base::operand, SONDE_TRY(memory_operand(target_, site_.address, SONDE_TRY(pop())))};
      case DW_OP_entry_value:
      case DW_OP_GNU_entry_value:
        return value_at_entry(operation);
      case DW_OP_form_tls_address:
      case DW_OP_GNU_push_tls_address:
        return fail({}, "each thread has its own, which a probe cannot read");
      default:
        return computed();
    }
  }

  static Result<Value> sum(Value left, const Value& right) {
    if (right.base != Value::Base::zero) return computed();
    left.number += right.number;
    return left;
  }

  Result<Value> value_at_entry(Dwarf_Op& operation) {
    Dwarf_Attribute inner;
    if (site_.address != site_.body->scopes()[0].start || dwarf_getlocation_attr(&attribute_, &operation, &inner) != 0)
      return optimized_out();
    const Expression expression = expression_at(&inner, site_.address);
    const auto number = expression.size() == 1 ? register_in(expression.front()) : std::nullopt;
    return number ? in_register(*number, 0) : optimized_out();
  }

  Result<Value> frame_base() {
    Dwarf_Die function = site_.body->scopes()[0].entry;
    Dwarf_Attribute base;
    if (is_frame_base_ || !dwarf_attr(&function, DW_AT_frame_base, &base)) return optimized_out();
    Evaluator inner(target_, site_, base);
    inner.is_frame_base_ = true;
    return SONDE_TRY(inner.run(expression_at(&base, site_.address))).value;
  }

  Result<Value> frame_address() const {
    using image::FrameSection;
    const image::ElfFile& code = *target_.code();
    const image::Section* eh_frame = code.type() == ET_REL ? nullptr : code.section(".eh_frame");
    const FrameSection sections[] = {
        {FrameSection::Format::eh_frame, sizeof(uint64_t),
         eh_frame ? image::LinkedBytes{eh_frame->address, code.contents(*eh_frame)} : image::LinkedBytes()},
        {FrameSection::Format::debug_frame, sizeof(uint64_t), {LinkAddress{}, target_.debug()->frame_section()}}};
    const auto cpu = target_.machine() == EM_X86_64 ? image::UnwindCpu::x86_64 : image::UnwindCpu::arm64;
    for (const FrameSection& section : sections) {
      const auto entry = section.entry_near(site_.address);
      if (!entry || !entry->covers(site_.address)) continue;
      const image::FrameRule rule = compile_frame_rule(section, *entry, site_.address, cpu);
      if (rule.kind != image::FrameRule::Kind::unknown && rule.cfa_expression.empty())
        return in_register(rule.cfa_register, rule.cfa_offset);
    }
    return fail({}, "it is on the stack, and the unwind tables do not say where the frame is");
  }

  Target& target_;
  const Site& site_;
  Dwarf_Attribute& attribute_;
  std::vector<Value> stack_;
  bool is_frame_base_ = false;
};

// Narrows the expression to the piece that holds the byte, and makes the offset count from that piece.
Expression piece_with(Expression whole, uint64_t& offset) {
  size_t start = 0;
  for (size_t index = 0; index < whole.size(); ++index) {
    if (whole[index].atom == DW_OP_bit_piece) return {};
    if (whole[index].atom != DW_OP_piece) continue;
    if (offset < whole[index].number) return whole.subspan(start, index - start);
    offset -= whole[index].number;
    start = index + 1;
  }
  return whole.subspan(start);
}

}  // namespace

std::optional<std::string> register_operand(uint16_t machine, uint64_t dwarf_number) {
  static constexpr const char* first_x86[] = {"%ax", "%dx", "%cx", "%bx", "%si", "%di", "%bp", "%sp"};
  if (machine == EM_X86_64 && dwarf_number < 16)
    return dwarf_number < 8 ? first_x86[dwarf_number] : fmt::format("%r{}", dwarf_number);
  if (machine != EM_AARCH64 || dwarf_number > 31) return std::nullopt;
  return dwarf_number == 31 ? "%sp" : dwarf_number == 30 ? "%lr" : fmt::format("%x{}", dwarf_number);
}

Result<std::string> memory_operand(const Target& target, LinkAddress site, const Value& address, bool is_user_memory) {
  if (address.base == Value::Base::load_bias) return target.data_operand(LinkAddress{address.number}, site);
  if (address.base == Value::Base::zero) return fmt::format("@{:#x}", address.number);
  const bool is_negative = static_cast<int64_t>(address.number) < 0;
  return fmt::format("{}{}{}({})", is_negative ? '-' : '+', is_user_memory ? "u" : "",
                     is_negative ? -address.number : address.number, address.operand);
}

Result<Storage> locate_variable(Target& target, const Site& site, Dwarf_Die variable, uint64_t offset) {
  if (target.machine() != EM_X86_64 && target.machine() != EM_AARCH64)
    return fail({}, "variables can be read only on x86-64 and arm64");
  Dwarf_Attribute attribute;
  if (!dwarf_attr_integrate(&variable, DW_AT_location, &attribute)) {
    if (const auto constant = number_of(variable, DW_AT_const_value); constant && offset == 0)
      return Storage{{.number = *constant}};
    const std::string_view linkage_name = linkage_name_of(variable);
    const TargetSymbol* symbol = dwarf_hasattr_integrate(&variable, DW_AT_external)
                                     ? target.symbol_named(linkage_name.empty() ? name_of(variable) : linkage_name)
                                     : nullptr;
    if (!symbol)
      return dwarf_hasattr(&variable, DW_AT_declaration) ? fail({}, "it is defined in another binary")
                                                         : optimized_out();
    return Storage{{.base = Value::Base::load_bias, .number = raw(symbol->address) + offset}, true};
  }
  Expression expression = expression_at(&attribute, site.address);
  if (expression.empty() && site.is_entry && target.kind() != TargetKind::program &&
      tag_of(variable) == DW_TAG_formal_parameter) {
    expression = expression_after_entry_hook(&attribute, site);
  }
  expression = piece_with(expression, offset);
  Storage storage = SONDE_TRY(Evaluator(target, site, attribute).run(expression));
  if (offset > 0 && !storage.is_memory) return fail({}, "it shares a register with other members there");
  storage.value.number += offset;
  return storage;
}

bool parameters_await_prologue(Dwarf_Die function) {
  bool found = false;
  Dwarf_Attribute attribute;
  Dwarf_Op* first = nullptr;
  size_t count = 0;
  const auto read = [&](Dwarf_Die entry, unsigned name) {
    return dwarf_getlocation(dwarf_attr(&entry, name, &attribute), &first, &count) == 0 && count > 0;
  };
  // The caller's part of the stack is above the frame address, and ready from the start.
  const bool counts_from_caller = read(function, DW_AT_frame_base) && first->atom == DW_OP_call_frame_cfa;
  for_each_child(function, [&](Dwarf_Die child) {
    if (tag_of(child) != DW_TAG_formal_parameter || !read(child, DW_AT_location)) return;
    found |= first->atom == DW_OP_fbreg
                 ? !counts_from_caller || static_cast<int64_t>(first->number) < 0
                 : first->atom >= DW_OP_breg0 && first->atom <= DW_OP_breg31 && count == 1 && first->number != 0;
  });
  return found;
}

}  // namespace sonde::probe
