// The mappings of one process, or of the kernel, over all of time.
//
// A mapping lives from its record until a later one covers it; the kernel does not report munmap. Nothing is copied on
// a change or a fork: a child's history goes on from its parent's as that was at the fork.
#pragma once
#include <map>

#include <absl/container/flat_hash_set.h>

#include "base/address.h"
#include "image/range_history.h"
#include "perfdata/reading/batch.h"
#include "resolve/dso.h"

namespace sonde::resolve {

using Moment = perfdata::RecordOrder;
constexpr Moment end_of_time{UINT64_MAX, UINT64_MAX};

struct Mapping {
  RuntimeAddress start{};
  RuntimeAddress end{};
  FileOffset start_offset{};
  const Dso* dso = nullptr;  // Null where code was taken away.
  uint32_t protection = 0;
  uint32_t flags = 0;
  uint64_t inode = 0;

  bool contains(RuntimeAddress address) const { return start <= address && address < end; }
  FileOffset file_offset(RuntimeAddress address) const { return start_offset + (address - start); }
};

class AddressSpace {
 public:
  // Stands for the contents of one space between two changes, and is unique among all spaces.
  struct Version {
    uint32_t id = 0;
    Moment begin;
    Moment end = end_of_time;
  };

  // The parent must outlive it.
  AddressSpace(uint32_t version, const AddressSpace* parent, Moment forked);

  // In the order of time.
  void add(const Mapping& mapping, Moment born, uint32_t version);
  // For when its latest mappings have come to hold other code, so that caches must forget them.
  void renumber(uint32_t version) { changes_.back().version = version; }

  const AddressSpace* parent() const { return parent_; }
  const Mapping* find(RuntimeAddress address, Moment moment) const;
  Version version_at(Moment moment) const;
  // What is mapped in the end, by address, each cut down to the part that is not covered.
  std::vector<Mapping> last_mappings() const;
  void list_dsos(absl::flat_hash_set<const Dso*>& dsos) const;  // Of its own mappings, at any time.

 private:
  struct Layer : image::HistoricRange {
    Layer(const Mapping& made, const Layer* beneath) : HistoricRange(made.start, made.end, beneath), mapping(made) {}
    Mapping mapping;
  };
  struct Change {
    Moment moment;
    uint32_t version;
    const Layer* top;  // Null while nothing is mapped.
  };

  const Change* change_at(Moment moment) const;

  const AddressSpace* parent_;
  std::vector<std::unique_ptr<Layer>> layers_;
  std::vector<Change> changes_;
};

}  // namespace sonde::resolve
