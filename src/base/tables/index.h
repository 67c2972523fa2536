// Tables that were slow to make from one file, kept for later runs. Safe across threads.
#pragma once
#include "base/bytes.h"

namespace sonde {

class Index {
 public:
  virtual ~Index() = default;

  // As an earlier run kept it, or empty. It is aligned for any table, and lasts as long as this object.
  virtual ByteSpan find(uint64_t number) const = 0;
  virtual void keep(uint64_t number, ByteSpan table) const = 0;  // It may decline.
};

}  // namespace sonde
