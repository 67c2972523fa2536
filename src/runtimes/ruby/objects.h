// Reads Ruby's objects, each only after a look at its type.
#pragma once
#include "runtimes/ruby/layout.h"
#include "runtimes/runtime.h"

namespace sonde::runtimes::ruby {

class Objects {
 public:
  Objects(const RuntimeProcess& process, const Build& build) : process_(process), build_(build) {}

  uint64_t word(uint64_t object, int64_t offset) const { return process_.memory.read(object + offset).value_or(0); }
  std::optional<std::string> string(uint64_t object) const;
  std::optional<std::string> path(uint64_t object) const;  // Absolute, if Ruby knows that.
  bool is_method_entry(uint64_t object) const;

  std::optional<std::string> name_of_id(uint64_t id);
  // What stands before the name of a method that the class or module defines: "Array#" or "File.". Empty if it has no
  // name, or is the singleton class of an ordinary object.
  std::string qualifier(uint64_t owner);

 private:
  uint64_t element(uint64_t array, uint64_t index) const;  // 0 if there is none.
  std::optional<std::string> name_in(uint64_t id_table, uint64_t id) const;
  uint64_t find_id_table() const;
  uint64_t field_of_class(uint64_t owner, int32_t offset, std::string_view variable);
  uint64_t variable_in_table(uint64_t owner, std::string_view name);
  uint64_t variable_by_shape(uint64_t owner, std::string_view name);

  const RuntimeProcess& process_;
  const Build& build_;
  const Layout& layout_ = build_.layout;
  uint64_t id_table_ = 0;
  int searches_left_ = 4;
  absl::flat_hash_map<uint64_t, std::string> id_names_;
};

}  // namespace sonde::runtimes::ruby
