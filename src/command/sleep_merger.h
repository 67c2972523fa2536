// `inject -s`: a sched_stat_* sample says how long a task waited, and the sched_switch before it says where.
#pragma once
#include <absl/container/flat_hash_map.h>

#include "perfdata/metadata.h"
#include "perfdata/reading/batch.h"
#include "tracepoints/formats.h"

namespace sonde::command {

class SleepMerger {
 public:
  static Result<SleepMerger> make(const perfdata::Metadata& metadata, Notes& notes);

  // In the order of time. False for a record that is to be copied as it is. For a wait, it appends the task's last
  // switch, with the time and period of the wait.
  bool take(const perfdata::OrderedRecord& record, Bytes& out);

 private:
  enum class Role { other, leaving, waited, exiting };
  struct Event {
    Role role = Role::other;
    tracepoints::Field task;  // Whom it is about, by the machine's ids, where a sample has those of a namespace.
  };
  struct Switch {
    uint32_t event = 0;
    Bytes record;
  };

  explicit SleepMerger(const perfdata::EventTable& table) : table_(&table) {}

  const perfdata::EventTable* table_;
  std::vector<Event> events_;
  absl::flat_hash_map<uint64_t, Switch> last_switches_;  // By task.
};

}  // namespace sonde::command
