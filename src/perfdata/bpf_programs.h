// BPF programs and their type information, as the kernel describes them and two features of a recording store them.
#pragma once
#include <linux/bpf.h>

#include <memory>

#include "perfdata/features.h"

struct btf;

namespace sonde::perfdata {

// A program's BTF, which holds the names of its functions and the text of its source lines.
class BpfTypes {
 public:
  explicit BpfTypes(Bytes stored);

  ByteSpan stored() const { return stored_; }
  // These are empty where the table is damaged.
  std::string_view type_name(uint32_t id) const;
  std::string_view text_at(uint32_t offset) const;

 private:
  Bytes stored_;
  std::unique_ptr<btf, void (*)(btf*)> parsed_;
};

// A program's main function, or a sub-program, once compiled.
struct BpfFunction {
  uint64_t address = 0;
  uint32_t size = 0;
  std::string name;        // As the kernel lists it: bpf_prog_TAG_NAME.
  std::string other_name;  // As perf does, which differs for the main function of several.
  ByteSpan code;           // Empty if it was not kept.
};

struct BpfLine {
  uint64_t address = 0;  // Of the first instruction.
  std::string_view file;
  uint32_t number = 0;
  std::string_view text;
};

struct BpfProgram {
  bpf_prog_info info{};  // Its pointers are offsets into `arrays`.
  Bytes arrays;
  std::shared_ptr<const BpfTypes> types;  // Null without BTF.

  // What these return points into the program.
  std::vector<BpfFunction> functions() const;
  std::vector<BpfLine> lines() const;
};

using BpfPrograms = std::map<uint32_t, std::shared_ptr<const BpfProgram>>;  // By id.

// The features store the kernel's structures as they are, so only those in our byte order can be read.
std::map<uint32_t, std::shared_ptr<const BpfTypes>> decode_bpf_types(const Features& features);
BpfPrograms decode_bpf_programs(const Features& features);
// Sets both features, unless there are no programs.
void encode_bpf_programs(const BpfPrograms& programs, Features& features);

}  // namespace sonde::perfdata
