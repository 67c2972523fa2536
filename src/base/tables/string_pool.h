// One lasting copy of each distinct string, so that equal strings have equal pointers. Safe across threads.
#pragma once
#include <deque>
#include <mutex>
#include <string>
#include <string_view>

#include <absl/container/flat_hash_map.h>

namespace sonde {

class StringPool {
 public:
  const std::string* intern(std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(text); found != index_.end()) return found->second;
    const std::string& kept = strings_.emplace_back(text);
    return index_[kept] = &kept;
  }

 private:
  std::mutex mutex_;
  std::deque<std::string> strings_;
  absl::flat_hash_map<std::string_view, const std::string*> index_;
};

}  // namespace sonde
