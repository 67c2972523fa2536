// The cache lines that CPUs took from each other, with who read and wrote which part of each.
#pragma once
#include <set>

#include <absl/container/flat_hash_map.h>

#include "features/c2c/access_counts.h"
#include "resolve/recording.h"

namespace sonde::features {

struct ContentionQuery {
  enum class Measure { modified, local, remote, peer };

  std::optional<Measure> measure;  // By default `modified`, or `peer` if the CPU reports only that.
  uint64_t line_size = 64;
  double min_share = 0.0005;  // Of all contended loads.
  bool source_lines = true;
  bool callers = false;
  // What tells the users of one offset apart.
  bool by_code = true;
  bool by_process = false;
  bool by_thread = false;
};

struct LineUser {
  uint64_t offset = 0;
  std::string symbol, object, source;  // Empty unless told apart by code.
  std::set<int32_t> pids, tids;
  std::set<int> cpus;
  AccessCounts counts;
  uint64_t contended = 0;
  std::map<std::string, uint64_t> samples_by_callers;
};

struct ContendedLine {
  enum class Sharing {
    unknown,       // No write to it was sampled, or only one thread.
    false_shared,  // Threads write beside what others use, but never the same offset.
    true_shared,
  };

  uint64_t address = 0;  // The lowest, if processes share it at several.
  std::string data;      // The variable or the mapping that it starts in.
  Sharing sharing = Sharing::unknown;
  AccessCounts counts;
  uint64_t contended = 0;
  std::vector<LineUser> users;  // By offset.
};

struct Contention {
  ContentionQuery::Measure measure = ContentionQuery::Measure::modified;
  AccessCounts totals;
  uint64_t contended = 0;
  size_t contended_lines = 0;
  std::vector<ContendedLine> lines;  // Those above the least share, the most contended first.
};

// What one worker has seen.
class LineCounts {
 public:
  LineCounts(const ContentionQuery& query, const perfdata::EventTable& events) : query_(query), events_(events) {}

  void add(resolve::Records records, resolve::Worker& worker);
  static Contention finish(std::span<const LineCounts> histograms, resolve::FrameTable& frames);

  // A line of a process's own memory goes by the process and its address, one of shared memory by the file and its
  // offset there, and one of the kernel by its address alone.
  using LineId = std::tuple<int32_t, uint64_t, uint64_t>;  // Process, inode, place.

  // Kept small, as most lines are touched once and never shown: samples are counted only by their data_src.
  struct Use {
    LineId line;
    uint64_t address = 0;
    uint64_t data_src = 0;
    resolve::FrameId code{};
    int32_t pid = 0, tid = 0;
    uint32_t cpu = 0;
    const std::vector<resolve::FrameId>* stack = nullptr;  // If callers are wanted.

    bool operator==(const Use&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Use& use) {
      return Hash::combine(std::move(hash), use.address, use.data_src, use.code, use.tid, use.cpu, use.stack);
    }
  };
  struct Amount {
    uint64_t samples = 0;
    uint64_t weight = 0;
    resolve::FrameKey data;
  };

 private:
  void add_sample(const perfdata::Sample& sample, const perfdata::Attr& attr, resolve::Moment moment,
                  resolve::Resolver& resolver);

  const ContentionQuery& query_;
  const perfdata::EventTable& events_;
  AccessCounts totals_;
  absl::flat_hash_map<Use, Amount> uses_;
  std::set<std::vector<resolve::FrameId>> stacks_;
};

}  // namespace sonde::features
