#include "probe/fetch.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"

namespace sonde::probe {
namespace {

using Kind = DataType::Kind;

bool is_string_cast(std::string_view cast) { return cast == "string" || cast == "ustring"; }
bool is_indirect(const DataType& type) { return type.kind == Kind::pointer || type.kind == Kind::reference; }

// With those of its base classes and unnamed members. `budget` bounds the work on damaged debug info.
void collect_members(const DataType& record, uint64_t bit_offset, int& budget, std::vector<DataMember>& all) {
  if (!record.members || budget-- <= 0) return;
  const std::vector<DataMember> members = record.members();
  for (const DataMember& member : members) {
    if (!member.name.empty())
      all.push_back({member.name, bit_offset + member.bit_offset, member.bit_size, member.type});
  }
  for (const DataMember& member : members) {
    if (member.name.empty()) collect_members(member.type(), bit_offset + member.bit_offset, budget, all);
  }
}

// Follows an argument's steps. The types are followed to the end even if the value is lost on the way, so that a
// mistake in the argument is what gets reported.
class Walk {
 public:
  Walk(const Target& target, const Site& site, const Variable& variable, const Argument& argument)
      : target_(target),
        site_(site),
        variable_(variable),
        argument_(argument),
        type_(variable.type()),
        path_(argument.root) {}

  Result<> take(const Step& step) {
    if (bit_size_ > 0) return fail({}, fmt::format("'{}' is a bit field", path_));
    if (type_.kind == Kind::reference) {
      const DataType referred = type_.element();
      follow_pointer();
      if (step.kind == Step::Kind::arrow && referred.kind == Kind::record) return take_member(step);
    }
    if (type_.kind == Kind::unknown && type_.name == "unknown") {
      return fail({}, fmt::format("the type of '{}' is not known without debug info", path_));
    }
    if (step.kind == Step::Kind::dot) {
      if (type_.kind == Kind::pointer)
        return fail({}, fmt::format("'{}' is a pointer", path_), fmt::format("write {}->{}", path_, step.member));
      return take_member(step);
    }
    if (type_.kind != Kind::pointer && type_.kind != Kind::array) {
      return fail({}, fmt::format("'{}' is of type {}, not a pointer or an array", path_, type_.name),
                  step.kind == Step::Kind::arrow && type_.kind == Kind::record
                      ? fmt::format("write {}.{}", path_, step.member)
                      : "");
    }
    if (type_.kind == Kind::pointer) {
      follow_pointer();
    } else {
      type_ = type_.element();
    }
    if (step.kind == Step::Kind::arrow) return take_member(step);
    if (type_.size == 0) return fail({}, fmt::format("the size of what '{}' points to is not known", path_));
    offset_ += static_cast<uint64_t>(step.index) * type_.size;
    path_ += fmt::format("[{}]", step.index);
    return {};
  }

  // The type to give the kernel. It may lead on to what a pointer points to.
  Result<std::string> settle_type() {
    const std::string& cast = argument_.cast;
    if (type_.kind == Kind::reference && (is_string_cast(cast) || type_.element().kind != Kind::record))
      follow_pointer();
    if (is_string_cast(cast)) {
      const bool is_text = type_.kind == Kind::unknown ||
                           ((is_indirect(type_) || type_.kind == Kind::array) && type_.element().size <= 1);
      if (!is_text && (type_.kind != Kind::number || type_.size != 1 || argument_.steps.empty())) {
        return fail({}, fmt::format("'{}' is of type {}, and a string must be an array of or a pointer to char", path_,
                                    type_.name));
      }
      if (is_indirect(type_)) follow_pointer();
    } else if (cast.ends_with(']') && is_indirect(type_)) {
      follow_pointer();
    }
    if (cast.size() > 1) return cast;
    if (bit_size_ > 0) return bit_field_type();
    if (type_.size == 0 || (type_.kind == Kind::array && cast.empty())) return std::string();
    return fmt::format("{}{}",
                       !cast.empty()     ? cast.front()
                       : type_.is_signed ? 's'
                                         : 'x',
                       8 * std::bit_floor(std::min<uint64_t>(type_.size, 8)));
  }

  Result<std::string> operand() const {
    Storage storage = SONDE_TRY(pointer_ ? pointer_->map([](const Value& value) { return Storage{value, true}; })
                                         : variable_.locate(offset_));
    if (pointer_) storage.value.number += offset_;
    if (storage.is_memory)
      return memory_operand(target_, site_.address, storage.value, argument_.is_user_memory && pointer_);
    if (storage.value.base == Value::Base::zero) return fmt::format("\\{}", static_cast<int64_t>(storage.value.number));
    if (storage.value.base == Value::Base::operand && storage.value.number == 0) return storage.value.operand;
    return fail({}, "it is optimized out there, and only a debugger could work out its value");
  }

 private:
  void follow_pointer() {
    // A pointer that is only a sum cannot be fetched, but what it points to can.
    const auto held = pointer_ ? fail({}) : variable_.locate(offset_);
    if (held && !held->is_memory) {
      pointer_ = held->value;
    } else {
      pointer_ = operand().map([](const std::string& text) { return Value{Value::Base::operand, text}; });
    }
    offset_ = 0;
    type_ = type_.element();
  }

  Result<> take_member(const Step& step) {
    if (type_.kind != Kind::record)
      return fail({}, fmt::format("'{}' leads to {}, which has no members", path_, type_.name));
    std::vector<DataMember> members;
    int budget = 1000;
    collect_members(type_, 0, budget, members);
    const auto member = std::ranges::find(members, step.member, &DataMember::name);
    if (member == members.end()) {
      std::vector<std::string> names(members.size());
      std::ranges::transform(members, names.begin(), &DataMember::name);
      if (names.empty()) return fail({}, fmt::format("the debug info has no members for {}", type_.name));
      const std::span first_names(names.data(), std::min<size_t>(names.size(), 30));
      return fail(
          {}, fmt::format("{} has no member '{}'", type_.name, step.member),
          did_you_mean(step.member, names,
                       fmt::format("it has {}{}", fmt::join(first_names, ", "), names.size() > 30 ? ", ..." : "")));
    }
    type_ = member->type();
    offset_ += member->bit_offset / 8;
    bit_shift_ = member->bit_offset % 8;
    bit_size_ = member->bit_size;
    // A bit field is read with the whole word that it is declared in.
    if (const uint64_t before = type_.size > 0 ? member->bit_offset / 8 % type_.size : 0;
        bit_size_ > 0 && before * 8 + bit_shift_ + bit_size_ <= type_.size * 8) {
      offset_ -= before;
      bit_shift_ += before * 8;
    }
    path_ += (step.kind == Step::Kind::arrow ? "->" : ".") + step.member;
    return {};
  }

  Result<std::string> bit_field_type() const {
    const uint64_t container =
        std::max(std::min<uint64_t>(type_.size, 8) * 8, std::bit_ceil(std::min<uint64_t>(bit_shift_ + bit_size_, 128)));
    if (container > 64) return fail({}, fmt::format("the bit field '{}' is spread over more than 8 bytes", path_));
    return fmt::format("b{}@{}/{}", bit_size_, bit_shift_, container);
  }

  const Target& target_;
  const Site& site_;
  const Variable& variable_;
  const Argument& argument_;
  DataType type_;
  std::string path_;
  std::optional<Result<Value>> pointer_;  // The last one followed. Until there is one, the offset is in the variable.
  uint64_t offset_ = 0;
  uint64_t bit_shift_ = 0;
  uint64_t bit_size_ = 0;
};

std::string default_argument_name(const Argument& argument) {
  if (!argument.name.empty()) return argument.name;
  for (auto step = argument.steps.rbegin(); step != argument.steps.rend(); ++step) {
    if (!step->member.empty()) return is_identifier(step->member) ? step->member : "_" + step->member;
  }
  if (argument.root == "$retval") return "retval";
  // perf's names end in the cast, and scripts rely on that.
  const std::string name = event_name_for(argument.root);
  return argument.cast.empty() || !argument.steps.empty() || !is_identifier(argument.cast) ? name
                                                                                           : name + "_" + argument.cast;
}

}  // namespace

std::string Fetch::text() const {
  return fmt::format("{}{}{}{}{}", name, name.empty() ? "" : "=", operand, type.empty() ? "" : ":", type);
}

tl::expected<Fetch, FetchFailure> fetch_variable(const Target& target, const Site& site, const Variable& variable,
                                                 const Argument& argument) {
  Walk walk(target, site, variable, argument);
  for (const Step& step : argument.steps) {
    if (const auto taken = walk.take(step); !taken) return tl::unexpected(FetchFailure{taken.error()});
  }
  const auto type = walk.settle_type();
  if (!type) return tl::unexpected(FetchFailure{type.error()});
  const auto operand = walk.operand();
  if (!operand) return tl::unexpected(FetchFailure{operand.error(), true});
  return Fetch{default_argument_name(argument), *operand, *type};
}

Result<Fetch> fetch_as_typed(const Target& target, const Site& site, const Argument& argument) {
  Fetch fetch{argument.name, argument.root, argument.cast.size() == 1 ? argument.cast + "64" : argument.cast};
  // For programs the kernel knows no symbols.
  if (std::string_view rest = argument.root;
      target.kind() == TargetKind::program && rest.starts_with('@') && is_identifier(rest.substr(1, 1))) {
    const std::string_view name = rest.substr(1, rest.find_first_of("+-") - 1);
    rest.remove_prefix(name.size() + 1);
    const TargetSymbol* symbol = target.symbol_named(name);
    const auto offset = rest.empty() ? 0 : parse_signed(rest.substr(rest.starts_with('+') ? 1 : 0));
    if (!symbol || !offset) return fail({}, fmt::format("{} has no such symbol", target.label()));
    fetch.operand = SONDE_TRY(target.data_operand(symbol->address + static_cast<uint64_t>(*offset), site.address));
  }
  // A string is read from memory, so a register is taken to point to it.
  const bool is_word =
      fetch.operand.starts_with('%') || fetch.operand == "$retval" || fetch.operand.starts_with("$arg");
  if (is_word && is_string_cast(fetch.type))
    fetch.operand = fmt::format("+{}0({})", argument.is_user_memory ? "u" : "", fetch.operand);
  return fetch;
}

}  // namespace sonde::probe
