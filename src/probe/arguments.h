// The arguments of a probe, at each of its sites.
#pragma once
#include "probe/debug_info/btf_types.h"
#include "probe/fetch.h"

namespace sonde::probe {

class ArgumentReader {
 public:
  ArgumentReader(Workspace& workspace, Target& target) : workspace_(workspace), target_(target) {}

  // From DWARF, or else the parameters from BTF. They refer to the site and to this object.
  Result<std::vector<Variable>> variables_at(const Site& site);

  // A list for each of the sites of one event. The kernel wants them alike, so a variable that only some sites have
  // gets a stand-in at the others, and a warning.
  Result<std::vector<std::vector<Fetch>>> read(const Request& request, std::span<const Site> sites);

 private:
  using Outcome = tl::expected<Fetch, FetchFailure>;

  std::optional<BtfTypes::Function> btf_function_at(const Site& site);
  Outcome read_one(const Request& request, const Site& site, const Argument& argument);
  Outcome read_result(const Site& site, const Argument& argument);
  Result<std::vector<Argument>> expand_lists(const Request& request, std::span<const Site> sites);
  std::string where_available(const Site& site, const std::string& name);

  Workspace& workspace_;
  Target& target_;
  std::optional<BtfTypes> btf_;
};

// A site at a function's entry moves to the end of its prologue if the parameters are not in their places before.
void skip_prologue(Site& site);

}  // namespace sonde::probe
