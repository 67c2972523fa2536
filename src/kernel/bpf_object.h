// One of the files bpf/*.bpf.c, loaded into the kernel by Kernel::load_bpf. Its programs and maps hang on this object's
// descriptors alone, so they end with the process, however that ends.
#pragma once
#include <map>
#include <memory>

#include "base/bytes.h"
#include "base/notes.h"
#include "kernel/bpf_ring.h"

namespace sonde::kernel {

template <typename Value>
ByteSpan value_bytes(const Value& value) {
  return std::as_bytes(std::span(&value, 1));
}

struct BpfRequest {
  std::string_view elf;                       // Such as embedded::argument_copier_bpf.
  std::string_view needs;                     // Of the kernel, for when it refuses: "Linux 5.7 or newer".
  ByteSpan constants;                         // The file's `const volatile` data, which the verifier takes as known.
  std::map<std::string, uint32_t> map_sizes;  // For the maps that declare no max_entries.
  std::vector<std::string> unused_programs;   // They are not loaded.
};

struct Uprobe {
  int pid = 0;
  std::string path;
  uint64_t offset = 0;
  bool is_return = false;
};

// Maps and programs go by their names in C.
class BpfObject {
 public:
  virtual ~BpfObject() = default;

  virtual Result<> update(const std::string& map, ByteSpan key, ByteSpan value) = 0;
  virtual Result<> look_up(const std::string& map, ByteSpan key, std::span<std::byte> value) = 0;
  // Makes a ring, and puts it into an array of maps.
  virtual Result<std::unique_ptr<BpfRing>> add_ring(const std::string& map, uint32_t index, size_t size,
                                                    size_t largest_record) = 0;

  // To what its SEC() names.
  virtual Result<> attach(const std::string& program) = 0;
  // A SEC("perf_event") program, which then runs before each of the event's samples for as long as that is open.
  virtual Result<> attach_to_event(const std::string& program, int event_fd) = 0;
  // A SEC("kprobe") program, which then runs at each hit of the probe that the event is of, whoever has it open.
  virtual Result<> attach_to_probe(const std::string& program, int event_fd, uint64_t cookie) = 0;
  // The same on a probe of its own, for all threads of one process.
  virtual Result<> attach_uprobe(const std::string& program, const Uprobe& probe, uint64_t cookie) = 0;
  // A SEC("socket") program, on this thread and an empty packet.
  virtual Result<> run(const std::string& program, int times) = 0;
};

// For the real kernel. If that refuses a program, the verifier's log is one of the details in `notes`.
Result<std::unique_ptr<BpfObject>> load_with_libbpf(const BpfRequest& request, Notes& notes);

// As BPF programs know it. All zero for the outermost.
struct PidNamespace {
  uint64_t device = 0;
  uint64_t inode = 0;
};
PidNamespace own_pid_namespace();

// The counting program of busy_loop.bpf.c.
BpfRequest busy_loop_request();

}  // namespace sonde::kernel
