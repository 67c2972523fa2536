// The layouts that sonde shares with a library of --dlfilter. They are perf's, so no member may move.
#pragma once
#include <cstdint>

namespace sonde::features::filter_abi {

struct Sample {
  uint32_t size;
  uint16_t instruction_latency, stage_cycles;
  uint64_t ip;
  int32_t pid, tid;
  uint64_t time, addr, id, stream_id, period, weight, transaction, instructions, cycles;
  int32_t cpu;
  uint32_t flags;
  uint64_t data_src, phys_addr, data_page_size, code_page_size, cgroup;
  uint8_t cpu_mode, has_nameable_addr;
  uint16_t misc;
  uint32_t raw_size;
  const void* raw;
  uint64_t branch_count;
  const void* branches;
  uint64_t chain_length;
  const void* chain;
  const char* event;
  int32_t machine_pid, vcpu;
};
static_assert(sizeof(Sample) == 208);

struct Place {
  uint32_t size;  // Older filters know fewer members.
  uint32_t symbol_offset;
  const char* symbol;
  uint64_t offset, symbol_start, symbol_end;
  const char* dso;
  uint8_t binding, is_64_bit, is_kernel;
  uint32_t build_id_size;
  const void* build_id;
  uint8_t is_filtered;
  const char* comm;
  void* unused;
};
static_assert(sizeof(Place) == 88);

struct Services {
  const Place* (*sampled_place)(void* context);
  const Place* (*data_place)(void* context);
  char** (*arguments)(void* context, int* count);
  int32_t (*place_of)(void* context, uint64_t address, Place* place);
  const void* (*instruction)(void* context, uint32_t* size);
  const char* (*source_line)(void* context, uint32_t* line);
  void* (*attr)(void* context);
  int32_t (*read_code)(void* context, uint64_t address, void* into, uint32_t size);
  void (*release_place)(void* context, Place* place);
};

using Start = int(void** data, void* context);
using Stop = int(void* data, void* context);
using Judge = int(void* data, const Sample* sample, void* context);
using Describe = const char*(const char** at_length);

}  // namespace sonde::features::filter_abi
