// Which field of which type an instruction reads or writes. Safe across threads.
#pragma once
#include <memory>
#include <mutex>
#include <string>

#include "perfdata/features.h"
#include "resolve/frame.h"

namespace sonde::profile {

class Type;

struct TypedAccess {
  std::string name;  // Of the type, or else a remark in parentheses.
  const Type* type = nullptr;
  uint64_t offset = 0;
  std::string field;  // Such as "head.next". Empty for a type without members.

  std::string text() const;  // Such as "struct list +0x8 (head.next)".
};

class DataTypes {
 public:
  // Fails for a recording of another kind of machine, and without a disassembler.
  static Result<std::shared_ptr<DataTypes>> make(const perfdata::Features& features);
  ~DataTypes();

  // `offset` counts from the start of the function, which may be null. The result lasts as long as this.
  const TypedAccess& at(const resolve::Function* function, uint64_t offset);

 private:
  struct State;
  DataTypes();

  std::mutex mutex_;
  std::unique_ptr<State> state_;
};

}  // namespace sonde::profile
