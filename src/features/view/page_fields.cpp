#include "features/view/page_fields.h"

#include "base/text.h"

namespace sonde::features {
namespace {

Failure bad_page_field(const std::string& name) {
  return fail_usage("the request is wrong", "its field '" + name + "' is missing or out of range", "reload the page");
}

}  // namespace

Result<std::string_view> PageFields::text(const std::string& name) const {
  if (!has(name)) return bad_page_field(name);
  return fields_.at(name);
}

Result<uint64_t> PageFields::number_below(const std::string& name, uint64_t limit) const {
  const std::optional<uint64_t> number = parse_unsigned(SONDE_TRY(text(name)));
  if (!number || *number >= limit) return bad_page_field(name);
  return *number;
}

Result<ViewedSpan> PageFields::span() const {
  const uint64_t to = SONDE_TRY(number_below("to", uint64_t{1} << 62));
  return ViewedSpan{SONDE_TRY(number_below("from", to)), to};
}

Result<std::vector<std::vector<uint32_t>>> PageFields::lists(const std::string& name, size_t limit) const {
  constexpr size_t most_lists = 512;
  std::vector<std::vector<uint32_t>> lists;
  for (std::string_view rest = SONDE_TRY(text(name)); lists.empty() || !rest.empty();) {
    if (lists.size() == most_lists) return bad_page_field(name);
    std::vector<uint32_t>& list = lists.emplace_back();
    for (const std::string_view word : split_list(take_until(rest, ';'))) {
      const std::optional<uint64_t> number = parse_unsigned(word);
      if (!number || *number >= limit || (!list.empty() && *number <= list.back())) return bad_page_field(name);
      list.push_back(*number);
    }
  }
  return lists;
}

Result<std::vector<bool>> PageFields::set(const std::string& name, size_t limit) const {
  const std::vector<std::vector<uint32_t>> members = SONDE_TRY(lists(name, limit));
  std::vector<bool> has(limit);
  for (const uint32_t number : members.front()) has[number] = true;
  return has;
}

}  // namespace sonde::features
