// The parameters of kernel functions from BTF, which nearly every kernel has when it has no DWARF.
#pragma once
#include "probe/debug_info/variables.h"
#include "probe/workspace.h"

struct btf;

namespace sonde::probe {

class BtfTypes {
 public:
  BtfTypes(Workspace& workspace, const Target& target);

  bool is_loaded() const { return types_ != nullptr; }

  struct Function {
    std::vector<Variable> parameters;  // Where they are at the function's entry.
    TypeMaker result;
  };
  // What it gives lives as long as this object.
  std::optional<Function> find_function(std::string_view symbol) const;

 private:
  uint16_t machine_;
  std::shared_ptr<btf> base_;  // The kernel's, on which a module's builds.
  std::shared_ptr<btf> types_;
};

}  // namespace sonde::probe
