// What perf's interfaces for scripts and filters say of a sample, where that is more than a field of it.
#pragma once
#include "features/script/plugins/sample_hook.h"
#include "image/disassembler.h"

namespace sonde::features {

// For a field that the event does not sample, these give the value that scripts know as "none".
inline uint64_t id_or_none(const perfdata::Sample& sample, const perfdata::Attr& attr) {
  return attr.samples(perfdata::sample_field::id | perfdata::sample_field::identifier) ? sample.id : UINT64_MAX;
}
inline uint64_t stream_id_or_none(const perfdata::Sample& sample, const perfdata::Attr& attr) {
  return attr.samples(perfdata::sample_field::stream_id) ? sample.stream_id : UINT64_MAX;
}
inline uint64_t data_source_or_none(const perfdata::Sample& sample, const perfdata::Attr& attr) {
  constexpr uint64_t nothing_known = 0x1e05080021;
  return attr.samples(perfdata::sample_field::data_src) ? sample.data_src : nothing_known;
}

// True of page faults that were recorded with their addresses.
bool samples_faulting_address(const perfdata::Attr& attr);

// As in an ELF symbol: 0 for local, 1 for global and 2 for weak.
uint8_t elf_binding(const resolve::Function& function);

// Null if no symbol covers the frame.
const resolve::Function* named_function(const resolve::FrameTable& frames, resolve::FrameId frame);

// At most `size` bytes from the frame on. Empty if they cannot be read.
std::optional<image::Code> code_at(const resolve::FrameKey& frame, uint64_t size);

class InstructionReader {
 public:
  explicit InstructionReader(Notes& notes) : notes_(notes) {}
  Bytes read(const resolve::FrameKey& frame);  // Empty if it cannot.

 private:
  Notes& notes_;
  std::map<uint16_t, std::unique_ptr<image::Disassembler>> disassemblers_;  // By machine.
};

}  // namespace sonde::features
