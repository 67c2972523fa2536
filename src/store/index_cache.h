// The folder of indexes, $XDG_CACHE_HOME/sonde: one file for each binary, kernel or recording with slow tables.
// Only its owner can read it. It may be deleted at any time, and whatever goes wrong in it only costs time.
#pragma once
#include <memory>
#include <string>

#include "base/tables/index.h"

namespace sonde::store {

class IndexCache {
 public:
  IndexCache();  // As the environment says.
  IndexCache(std::string folder, uint64_t most_bytes);

  // `subject` must change whenever its tables would. Null if that is empty, or the cache is turned off.
  std::unique_ptr<const Index> open(const std::string& subject) const;

 private:
  class Folder;
  class Member;
  std::shared_ptr<Folder> folder_;
};

}  // namespace sonde::store
