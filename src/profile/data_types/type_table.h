// The types of one binary, each once however many units define it. For one thread at a time.
#pragma once
#include <deque>
#include <map>

#include "probe/debug_info/data_type.h"

namespace sonde::profile {

class TypeTable;

class Type {
 public:
  struct Member {
    std::string name;  // Printable. Empty for a base class, or an unnamed struct or union.
    uint64_t offset = 0;
    const Type* type = nullptr;
    uint64_t size = 0;  // For a bit field, the bytes that it touches. An array without a length has the rest.

    bool holds(uint64_t place) const { return place >= offset && place - offset < size; }
  };

  Type(TypeTable& table, probe::DataType described) : table_(table), described_(std::move(described)) {}

  const std::string& name() const { return described_.name; }  // Printable.
  uint64_t size() const { return described_.size; }
  bool is_record() const { return described_.kind == probe::DataType::Kind::record; }
  const std::vector<Member>& members() const;
  const Type* pointee() const;  // Null unless it points to something whose size is known.
  const Type* element() const;  // Of all the dimensions of an array. Any other type is its own.

  // Such as "head.next". In a union, the first member that fits.
  std::string field_at(uint64_t offset) const;
  bool has_array_at(uint64_t offset) const;
  const Type* pointee_at(uint64_t offset) const;  // Null unless just one pointer starts there.

 private:
  TypeTable& table_;
  probe::DataType described_;
  mutable std::optional<std::vector<Member>> members_;
  mutable std::optional<const Type*> inner_;
};

class TypeTable {
 public:
  const Type* intern(probe::DataType described);

 private:
  std::deque<Type> types_;
  std::map<std::pair<const void*, std::string>, const Type*> by_entry_;
  std::map<std::string, const Type*> by_shape_;
};

}  // namespace sonde::profile
