// The type of a variable, from DWARF or from BTF. What it refers to is read only when it is asked for.
#pragma once
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "probe/debug_info/debug_data.h"

namespace sonde::probe {

struct DataType;
using TypeMaker = std::function<DataType()>;

struct DataMember {
  std::string name;  // Empty for a base class, or an unnamed struct or union.
  uint64_t bit_offset = 0;
  uint64_t bit_size = 0;  // 0 unless it is a bit field.
  TypeMaker type;
};

struct DataType {
  enum class Kind { unknown, number, pointer, reference, array, record };

  Kind kind = Kind::unknown;
  std::string name = "void";
  uint64_t size = 0;
  bool is_signed = false;
  TypeMaker element;  // Of a pointer, a reference or an array.
  std::function<std::vector<DataMember>()> members;
  std::string record_name;      // Its own, whatever typedef has led to it.
  const void* entry = nullptr;  // Where DWARF defines it. Each unit has its own.
};

// Of a variable or a member, or of what a function returns.
DataType dwarf_type_of(DebugData& debug, Dwarf_Die entry);

}  // namespace sonde::probe
