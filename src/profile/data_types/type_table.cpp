#include "profile/data_types/type_table.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::profile {
namespace {

using DescribedKind = probe::DataType::Kind;

// Damaged debug info can make a type a part of itself.
constexpr int deepest_member = 32;

}  // namespace

const std::vector<Type::Member>& Type::members() const {
  if (members_) return *members_;
  std::vector<Member> found;
  for (const probe::DataMember& member : is_record() ? described_.members() : std::vector<probe::DataMember>()) {
    const Type* type = table_.intern(member.type());
    const uint64_t offset = member.bit_offset / 8;
    const uint64_t bytes = member.bit_size ? (member.bit_offset % 8 + member.bit_size + 7) / 8 : type->size();
    const bool is_open_ended = bytes == 0 && offset >= size() && type->element() != type;
    // An empty base class shares its place with a real member.
    if (type->is_record() && type->size() == 1 && member.name.empty()) continue;
    found.push_back({printable(member.name), offset, type, is_open_ended ? UINT32_MAX : bytes});
  }
  return members_.emplace(std::move(found));
}

const Type* Type::pointee() const {
  if (described_.kind != DescribedKind::pointer && described_.kind != DescribedKind::reference) return nullptr;
  if (!inner_) inner_ = table_.intern(described_.element())->element();
  return (*inner_)->size() > 0 ? *inner_ : nullptr;
}

const Type* Type::element() const {
  const Type* type = this;
  for (int depth = 0; depth < deepest_member && type->described_.kind == DescribedKind::array; ++depth) {
    if (!type->inner_) type->inner_ = table_.intern(type->described_.element());
    type = *type->inner_;
  }
  return type;
}

std::string Type::field_at(uint64_t offset) const {
  std::string path;
  const Type* type = this;
  for (int depth = 0; depth < deepest_member; ++depth) {
    const auto member = std::ranges::find_if(type->members(), [&](const Member& each) { return each.holds(offset); });
    if (member == type->members().end()) break;
    if (!member->name.empty()) path += (path.empty() ? "" : ".") + member->name;
    offset -= member->offset;
    type = member->type;
  }
  return path;
}

bool Type::has_array_at(uint64_t offset) const {
  const Type* type = this;
  for (int depth = 0; depth < deepest_member && type->is_record(); ++depth) {
    const auto member = std::ranges::find_if(type->members(), [&](const Member& each) { return each.holds(offset); });
    if (member == type->members().end()) break;
    offset -= member->offset;
    type = member->type;
  }
  return type->element() != type;
}

const Type* Type::pointee_at(uint64_t offset) const {
  const Type* type = this;
  for (int depth = 0; depth < deepest_member && type->is_record(); ++depth) {
    const auto holds = [&](const Member& each) { return each.holds(offset); };
    if (std::ranges::count_if(type->members(), holds) != 1) return nullptr;
    const Member& member = *std::ranges::find_if(type->members(), holds);
    type = member.type->element();
    offset = (offset - member.offset) % std::max<uint64_t>(type->size(), 1);
  }
  return offset == 0 ? type->pointee() : nullptr;
}

const Type* TypeTable::intern(probe::DataType described) {
  described.name = printable(trim(described.record_name.empty() ? described.name : described.record_name));
  const Type* unlisted = nullptr;
  const Type*& known = described.entry ? by_entry_[{described.entry, described.name}] : unlisted;
  if (known) return known;
  // Two records of one name, as in two namespaces, are told apart by their members. Only records are shown, so what
  // leads to one goes by its own entry.
  std::string shape = fmt::format("{} {}", described.name, described.size);
  if (described.kind == DescribedKind::record && described.size > 0) {
    for (const probe::DataMember& member : described.members())
      shape += fmt::format(" {}@{}", member.name, member.bit_offset);
  } else if (described.element) {
    shape += fmt::format(" {} {}", described.entry, described.element().entry);
  }
  const Type*& alike = by_shape_[shape];
  if (!alike) alike = &types_.emplace_back(*this, std::move(described));
  return known = alike;
}

}  // namespace sonde::profile
