// A model of the kernel's loaded BPF programs.
#pragma once
#include <cerrno>

#include "kernel/loaded_bpf.h"

namespace sonde::testing {

struct FakeBpf : kernel::LoadedBpf {
  int refusal = 0;  // The errno for a user who may not ask.
  std::map<uint32_t, kernel::SysResult<perfdata::BpfProgram>> programs;
  std::map<uint32_t, Bytes> tables;

  // One function of `size` no-ops, whose tag is its id and then zeros.
  void load(uint32_t id, std::string_view name, uint64_t address, uint32_t size, uint32_t btf_id = 0) {
    perfdata::BpfProgram program;
    bpf_prog_info& info = program.info;
    info.id = info.tag[0] = id;
    info.btf_id = btf_id;
    name.copy(info.name, sizeof info.name - 1);
    info.nr_jited_ksyms = info.nr_jited_func_lens = info.nr_prog_tags = 1;
    ByteWriter writer(program.arrays);
    writer.write<uint64_t>(address);
    info.prog_tags = writer.size();
    writer.append(std::as_bytes(std::span(info.tag)));
    info.jited_func_lens = writer.size();
    writer.write<uint32_t>(size);
    info.jited_prog_insns = writer.size();
    info.jited_prog_len = size;
    writer.append(Bytes(size, std::byte{0x90}));
    programs[id] = std::move(program);
  }

  kernel::SysResult<uint32_t> next_id(uint32_t after) const override {
    const auto next = programs.upper_bound(after);
    if (refusal != 0 || next == programs.end()) return tl::unexpected(refusal != 0 ? refusal : ENOENT);
    return next->first;
  }
  kernel::SysResult<perfdata::BpfProgram> program(uint32_t id) const override { return programs.at(id); }
  kernel::SysResult<Bytes> types(uint32_t btf_id) const override {
    if (!tables.contains(btf_id)) return tl::unexpected(ENOENT);
    return tables.at(btf_id);
  }
};

}  // namespace sonde::testing
