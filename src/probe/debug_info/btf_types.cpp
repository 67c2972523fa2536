#include "probe/debug_info/btf_types.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

namespace sonde::probe {
namespace {

std::string btf_name(const btf* types, uint32_t offset) {
  const char* name = btf__name_by_offset(types, offset);
  return name ? name : "";
}

std::string spell_btf_type(const btf* types, uint32_t id, int depth) {
  const btf_type* type = btf__type_by_id(types, id);
  if (id == 0 || !type || depth > deepest_entry) return "void";
  if (btf_is_mod(type)) return spell_btf_type(types, type->type, depth + 1);
  if (btf_is_ptr(type)) return spell_btf_type(types, type->type, depth + 1) + "*";
  if (btf_is_array(type)) return spell_btf_type(types, btf_array(type)->type, depth + 1) + "[]";
  if (btf_is_func_proto(type)) return "(function_type)";
  const char* keyword = btf_is_struct(type) || btf_is_fwd(type) ? "struct "
                        : btf_is_union(type)                    ? "union "
                        : btf_is_any_enum(type)                 ? "enum "
                                                                : "";
  return keyword + btf_name(types, type->name_off);
}

TypeMaker btf_type_maker(const btf* types, uint32_t id);

std::vector<DataMember> btf_members_of(const btf* types, const btf_type* record) {
  std::vector<DataMember> members;
  members.reserve(btf_vlen(record));
  for (uint32_t index = 0; index < btf_vlen(record); ++index) {
    const btf_member& member = btf_members(record)[index];
    members.push_back({btf_name(types, member.name_off), btf_member_bit_offset(record, index),
                       btf_member_bitfield_size(record, index), btf_type_maker(types, member.type)});
  }
  return members;
}

DataType read_btf_type(const btf* types, uint32_t id) {
  DataType made{.name = spell_btf_type(types, id, 0)};
  const int real = btf__resolve_type(types, id);
  const btf_type* type = real > 0 ? btf__type_by_id(types, real) : nullptr;
  if (!type || btf_is_func_proto(type)) return made;
  made.size = std::max<int64_t>(btf__resolve_size(types, real), 0);
  if (btf_is_ptr(type) || btf_is_array(type)) {
    made.kind = btf_is_ptr(type) ? DataType::Kind::pointer : DataType::Kind::array;
    made.element = btf_type_maker(types, btf_is_ptr(type) ? type->type : btf_array(type)->type);
  } else if (btf_is_composite(type)) {
    made.kind = DataType::Kind::record;
    made.members = [types, type] { return btf_members_of(types, type); };
  } else {
    made.kind = DataType::Kind::number;
    made.is_signed =
        btf_is_int(type) ? (btf_int_encoding(type) & BTF_INT_SIGNED) != 0 : btf_is_any_enum(type) && btf_kflag(type);
  }
  return made;
}

TypeMaker btf_type_maker(const btf* types, uint32_t id) {
  return [types, id] { return read_btf_type(types, id); };
}

// Deals out registers and stack to parameters, as the calling convention does for the kernel, which has no floats.
class ParameterPlaces {
 public:
  explicit ParameterPlaces(uint16_t machine)
      : machine_(machine),
        registers_(machine == EM_X86_64 ? std::vector<uint64_t>{5, 4, 1, 2, 8, 9}
                                        : std::vector<uint64_t>{0, 1, 2, 3, 4, 5, 6, 7}),
        stack_(machine == EM_X86_64 ? 8 : 0) {}

  void skip_result(const DataType& result) {
    if (machine_ == EM_X86_64 && result.size > 16) ++next_;  // The address to store it at.
  }

  std::function<Result<Storage>(uint64_t)> next(uint64_t size) {
    const bool by_address = machine_ == EM_AARCH64 && size > 16;
    const uint64_t words = by_address ? 1 : (size + 7) / 8;
    std::vector<std::string> operands;
    Value slot{Value::Base::operand, "%sp", stack_};
    if (words <= 2 && next_ + words <= registers_.size()) {
      while (operands.size() < words) operands.push_back(register_operand(machine_, registers_[next_++]).value_or(""));
    } else {
      stack_ += words * 8;
      if (machine_ == EM_AARCH64) next_ = registers_.size();
    }
    return [=](uint64_t offset) -> Result<Storage> {
      if (by_address)
        return Storage{{Value::Base::operand,
                        operands.empty() ? "+" + std::to_string(slot.number) + "(%sp)" : operands[0], offset},
                       true};
      if (operands.empty()) return Storage{{slot.base, slot.operand, slot.number + offset}, true};
      if (offset % 8 != 0 || offset / 8 >= operands.size())
        return fail({}, "it shares a register with other members there");
      return Storage{{Value::Base::operand, operands[offset / 8]}};
    };
  }

 private:
  uint16_t machine_;
  std::vector<uint64_t> registers_;
  size_t next_ = 0;
  uint64_t stack_;
};

}  // namespace

BtfTypes::BtfTypes(Workspace& workspace, const Target& target) : machine_(target.machine()) {
  if (target.kind() == TargetKind::program || (machine_ != EM_X86_64 && machine_ != EM_AARCH64)) return;
  libbpf_set_print(nullptr);
  const auto own = [](btf* types) { return std::shared_ptr<btf>(types, btf__free); };
  std::string bytes(target.kind() == TargetKind::kernel && target.code() ? as_text(target.code()->contents(".BTF"))
                                                                         : "");
  if (bytes.empty() && !target.is_other_build())
    bytes = workspace.running().read_file("/sys/kernel/btf/vmlinux").value_or("");
  base_ = own(btf__new(bytes.data(), bytes.size()));
  types_ = base_;
  if (base_ && target.kind() == TargetKind::module) {
    types_ = own(btf__parse_raw_split(("/sys/kernel/btf/" + target.name()).c_str(), base_.get()));
  }
}

std::optional<BtfTypes::Function> BtfTypes::find_function(std::string_view symbol) const {
  if (!types_) return std::nullopt;
  const btf* types = types_.get();
  // From the end, where a module's own are.
  for (uint32_t id = btf__type_cnt(types) - 1; id > 0; --id) {
    const btf_type* type = btf__type_by_id(types, id);
    if (!btf_is_func(type) || btf_name(types, type->name_off) != symbol) continue;
    const btf_type* prototype = btf__type_by_id(types, type->type);
    if (!prototype || !btf_is_func_proto(prototype)) break;
    Function function{.result = btf_type_maker(types, prototype->type)};
    ParameterPlaces places(machine_);
    places.skip_result(function.result());
    for (const btf_param& parameter : std::span(btf_params(prototype), btf_vlen(prototype))) {
      const TypeMaker make_type = btf_type_maker(types, parameter.type);
      Variable variable{btf_name(types, parameter.name_off), true, make_type, places.next(make_type().size)};
      if (!variable.name.empty()) function.parameters.push_back(std::move(variable));
    }
    return function;
  }
  return std::nullopt;
}

}  // namespace sonde::probe
