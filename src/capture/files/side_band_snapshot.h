// What the records so far have said of the things that still exist: processes with their names, command lines and maps,
// the kernel's code, and cgroups. A file that starts with these can be read without the files before it.
//
// resolve::Machine cannot do this job. It keeps every mapping and name that there ever was, so that it can answer for
// any moment, and it drops the fields that naming does not need. This keeps whole records, and only those still true.
#pragma once
#include <deque>
#include <map>

#include "perfdata/event_table.h"
#include "perfdata/side_band.h"

namespace sonde::capture {

class SideBandSnapshot {
 public:
  explicit SideBandSnapshot(const perfdata::EventTable& events) : events_(events) {}

  // In the order of time.
  void apply(ByteSpan records);
  // Records with the time 0, as for what ran before a recording began.
  Bytes replay() const;

 private:
  struct Map {
    perfdata::MmapRecord record;  // Without its path.
    std::string path;
  };
  struct Maps {
    void drop_covered();

    std::vector<Map> by_age;
    size_t uncovered = 0;  // How many there were when covered ones were last dropped.
  };
  struct Thread {
    std::string name;
    Bytes namespaces;
    bool has_exited = false;
  };
  struct Process {
    int32_t parent_pid = 0;
    std::string command_line;
    std::shared_ptr<Maps> maps;  // Shared with the parent until either changes them. May be null.
    std::map<int32_t, Thread> threads;
  };
  struct Exit {
    uint64_t time;
    int32_t pid;
    int32_t tid;
  };

  void apply(perfdata::Record record);
  void add(const perfdata::MmapRecord& mmap);
  void add(const perfdata::CommRecord& comm);
  void add(const perfdata::TaskRecord& task);
  void add(const perfdata::NamespacesRecord& namespaces);
  void add(const perfdata::KsymbolRecord& symbol);
  void add(const perfdata::CgroupRecord& cgroup);
  void add_bpf_event(perfdata::Record record);
  void forget_exited_before(uint64_t time);
  void replay_maps(Maps maps, std::optional<int32_t> pid, Bytes& out) const;
  void replay_process(int32_t pid, const Process& process, Bytes& out) const;
  void append(const perfdata::SideBand& record, Bytes& out) const;

  const perfdata::EventTable& events_;
  std::map<int32_t, Process> processes_;
  std::deque<Exit> exits_;
  Maps kernel_maps_;
  std::map<uint64_t, Bytes> kernel_symbols_, bpf_programs_, cgroups_;  // Ready records, by address or id.
};

}  // namespace sonde::capture
