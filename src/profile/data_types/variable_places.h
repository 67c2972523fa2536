// Where debug info puts the variables of an x86-64 function, and those of the whole program.
#pragma once
#include "probe/debug_info/debug_data.h"
#include "profile/data_types/type_table.h"

namespace sonde::profile {

// While the code is in `range`, an object of that type lies `offset` bytes from what a register holds.
struct ObjectPlace {
  static constexpr int call_frame = -1;  // The stack pointer before the function was called.

  probe::AddressRange range;
  int base = 0;  // By its DWARF number.
  int64_t offset = 0;
  const Type* type = nullptr;
  bool is_pointed_to = false;  // By a variable that the register holds. Else it is the variable itself.
};

class VariablePlaces {
 public:
  VariablePlaces(probe::DebugData& debug, TypeTable& types) : debug_(debug), types_(types) {}

  std::vector<ObjectPlace> places_in(Dwarf_Die function);
  // With the offset in it. Of the static variables inside functions, only those of the latest are known.
  std::pair<const Type*, uint64_t> global_at(uint64_t address);

 private:
  void add_scope(Dwarf_Die scope, std::optional<ObjectPlace> frame_base, int depth, std::vector<ObjectPlace>& places);

  probe::DebugData& debug_;
  TypeTable& types_;
  std::map<uint64_t, Dwarf_Die> globals_, statics_;
  bool has_read_globals_ = false;
};

}  // namespace sonde::profile
