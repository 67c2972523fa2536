// From addresses to the numbers of ranges that may overlap. Where they do, the highest number wins.
#pragma once
#include <optional>
#include <span>
#include <vector>

#include "base/address.h"

namespace sonde::image {

struct NumberedRange {
  LinkAddress start{};
  LinkAddress end{};
  uint32_t number = 0;
};

class RangeMap {
 public:
  // From each start to the next, its number holds.
  struct View {
    std::span<const LinkAddress> starts;
    std::span<const uint32_t> numbers;

    std::optional<uint32_t> find(LinkAddress address) const;
  };

  RangeMap() = default;
  explicit RangeMap(std::vector<NumberedRange> ranges);

  View view() const { return {starts_, numbers_}; }
  std::optional<uint32_t> find(LinkAddress address) const { return view().find(address); }
  // The ranges, by address, each cut down to the parts where it wins.
  std::vector<NumberedRange> pieces() const;

 private:
  std::vector<LinkAddress> starts_;
  std::vector<uint32_t> numbers_;
};

}  // namespace sonde::image
