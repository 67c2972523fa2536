// The fields of one of the page's requests. Each fails if its field is missing, malformed or out of range.
#pragma once
#include "features/view/http_server.h"
#include "features/view/sample_timeline.h"

namespace sonde::features {

class PageFields {
 public:
  explicit PageFields(const HttpRequest& request) : fields_(request.fields) {}

  bool has(const std::string& name) const { return fields_.contains(name); }
  Result<std::string_view> text(const std::string& name) const;
  Result<uint64_t> number_below(const std::string& name, uint64_t limit) const;
  Result<ViewedSpan> span() const;  // "from" and "to".
  // Of numbers below the limit, in rising order, with commas within a list and semicolons between.
  Result<std::vector<std::vector<uint32_t>>> lists(const std::string& name, size_t limit) const;
  Result<std::vector<bool>> set(const std::string& name, size_t limit) const;

 private:
  const std::map<std::string, std::string>& fields_;
};

}  // namespace sonde::features
