// Gives each distinct run of small items an id, from 0 up, and keeps one copy of it. For one thread at a time.
#pragma once
#include <cstring>

#include "base/tables/id_table.h"
#include "base/tables/run_list.h"

namespace sonde {

template <typename T>
class RunInterner {
  static_assert(sizeof(T) <= 8 && std::has_unique_object_representations_v<T>);

 public:
  uint32_t intern(std::span<const T> run) { return intern(run, hash_of(run)); }

  // As `intern` for each in turn, but their waits for memory overlap. The ids are valid until the next call.
  std::span<const uint32_t> intern_all(const RunList<T>& runs) {
    answers_.resize(runs.size());  // Their hashes, at first.
    for (uint32_t i = 0; i < runs.size(); ++i) ids_.prefetch(answers_[i] = hash_of(runs[i]));
    for (const uint32_t hash : answers_) runs_.prefetch_bounds(ids_.guess(hash));
    for (const uint32_t hash : answers_) runs_.prefetch_items(ids_.guess(hash));
    for (uint32_t i = 0; i < runs.size(); ++i) answers_[i] = intern(runs[i], answers_[i]);
    return answers_;
  }

  uint32_t size() const { return runs_.size(); }
  // Valid until the next run is added.
  std::span<const T> operator[](uint32_t id) const { return runs_[id]; }
  const RunList<T>& runs() const { return runs_; }
  RunList<T> take_runs() { return std::exchange(*this, {}).runs_; }

 private:
  uint32_t intern(std::span<const T> run, uint32_t hash) {
    return ids_.find_or_add(
        hash, [&](uint32_t id) { return std::ranges::equal(runs_[id], run); }, [&] { return runs_.add(run); });
  }

  // Sixteen bytes to each multiplication.
  static uint32_t hash_of(std::span<const T> run) {
    constexpr size_t stride = 16 / sizeof(T);
    uint64_t hash = run.size();
    for (; run.size() >= stride; run = run.subspan(stride)) {
      uint64_t words[2];
      std::memcpy(words, run.data(), sizeof words);
      hash = mix_words(words[0], words[1] ^ hash);
    }
    for (const T& item : run) {
      uint64_t word = 0;
      std::memcpy(&word, &item, sizeof item);
      hash = mix_words(word, hash);
    }
    return hash ^ hash >> 32;
  }

  IdTable ids_;
  RunList<T> runs_;
  std::vector<uint32_t> answers_;
};

}  // namespace sonde
