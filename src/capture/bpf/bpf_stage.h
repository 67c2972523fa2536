// A stage that reads each BPF program while it is still loaded, and announces those that the kernel does not.
// A program that cannot be read is left out, and that is all.
#pragma once
#include <linux/bpf.h>

#include <map>

#include "base/notes.h"
#include "kernel/loaded_bpf.h"
#include "perfdata/event_table.h"
#include "stream/record_sink.h"

namespace sonde::capture {

// The body of the record that tells of a BPF program's loading or unloading.
struct BpfEventBody {
  static constexpr uint16_t load = 1;
  uint16_t type = load;
  uint16_t flags = 0;
  uint32_t id = 0;
  std::array<uint8_t, BPF_TAG_SIZE> tag{};
};

class BpfStage : public stream::RecordSink {
 public:
  // The kernel tells an event only of the programs that are loaded where it counts.
  enum class Hears { every_load, only_the_targets_loads };

  BpfStage(const kernel::LoadedBpf& loaded, const perfdata::EventTable& events, Hears hears, Notes& notes,
           stream::RecordSink& next)
      : loaded_(loaded), events_(events), hears_(hears), notes_(notes), next_(next) {}

  // The programs that were there before follow the first chunk, which should hold the kernel's maps.
  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return next_.finish(); }

  // Adds the programs' code and types.
  void describe(perfdata::Features& features) const;
  // Once a file has been described, the next needs only the programs that are still loaded.
  void forget_unloaded();

 private:
  using Program = std::shared_ptr<const perfdata::BpfProgram>;

  Result<> look_for_programs();
  Program read_program(uint32_t id);
  std::shared_ptr<const perfdata::BpfTypes> read_types(uint32_t btf_id);
  void announce(const perfdata::BpfProgram& program, Bytes& out);

  const kernel::LoadedBpf& loaded_;
  const perfdata::EventTable& events_;
  Hears hears_;
  Notes& notes_;
  stream::RecordSink& next_;

  bool has_looked_ = false;
  bool is_refused_ = false;
  uint32_t last_id_ = 0;
  uint64_t latest_time_ = 0;                // Of the records that came before the last look.
  std::vector<uint32_t> heard_of_;          // Since the last look.
  std::map<uint64_t, uint32_t> announced_;  // The size of each function, by its address.

  std::map<uint32_t, Program> programs_;
  std::map<uint32_t, std::weak_ptr<const perfdata::BpfTypes>> types_;
  size_t bytes_since_drop_ = 0;
};

}  // namespace sonde::capture
