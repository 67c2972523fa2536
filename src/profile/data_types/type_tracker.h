// Follows pointers through the instructions of an x86-64 function, from where debug info tells their types.
#pragma once
#include "image/disassembler.h"
#include "image/image.h"
#include "profile/data_types/variable_places.h"

namespace sonde::profile {

struct DataAccess {
  enum class Kind { unknown, stack_operation, stack_canary, typed };
  Kind kind = Kind::unknown;
  const Type* type = nullptr;
  uint64_t offset = 0;
};

// By the instructions' offsets. Those of unknown kind are left out.
std::map<uint64_t, DataAccess> track_types(const image::Code& code, Dwarf_Die function, VariablePlaces& variables,
                                           image::Disassembler& disassembler);

}  // namespace sonde::profile
