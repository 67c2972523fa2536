// One function's source or instructions with their costs, as the page takes them. sources/source.js describes the JSON.
#pragma once
#include <set>

#include "base/json_writer.h"
#include "command/viewing/stack_options.h"
#include "features/view/function_costs.h"
#include "profile/annotation/listing.h"

namespace sonde::features {

class FunctionCode {
 public:
  // `amounts` is as for add_up_function. The function is made of the frames that pass the test.
  FunctionCode(const command::ReadStacks& stacks, const profile::ListingSources& sources, std::vector<double> amounts,
               const std::function<bool(const profile::StackFrame&)>& is_wanted);

  // Each is one object. Of a file, only the lines near those with samples are read.
  void add_source(JsonWriter& json) const;
  void add_instructions(JsonWriter& json, size_t copy) const;  // The copies count from the most costly.

 private:
  using Lines = std::map<uint32_t, LineCost>;
  void add_file(JsonWriter& json, std::string_view path, const Lines& lines, std::vector<Error>& problems) const;

  const profile::ListingSources& sources_;
  const resolve::Dso* dso_ = nullptr;
  std::vector<const resolve::Function*> holders_;  // By copy. Null for code that belongs to none.
  std::set<std::pair<std::string_view, uint32_t>> first_lines_;
  FunctionCosts costs_;
};

}  // namespace sonde::features
