#include "image/unwind/jit_unwind_table.h"

#include <elf.h>

namespace sonde::image {

std::unique_ptr<JitUnwindTable> JitUnwindTable::make(const JitDump& dump, const JitFunction& function) {
  const ByteSpan eh_frame = split_unwind_info(function).eh_frame;
  if (eh_frame.empty() || dump.byte_order() != ByteOrder::native) return nullptr;
  if (dump.machine() != EM_X86_64 && dump.machine() != EM_AARCH64) return nullptr;
  const UnwindCpu cpu = dump.machine() == EM_X86_64 ? UnwindCpu::x86_64 : UnwindCpu::arm64;
  return std::unique_ptr<JitUnwindTable>(new JitUnwindTable(cpu, function.code.size(), eh_frame));
}

const UnwindTable& JitUnwindTable::get() const {
  return *table_.get([this] {
    return std::make_unique<UnwindTable>(
        UnwindSources{.cpu = cpu_, .eh_frame = {code_start + align_up(code_size_, 8), eh_frame_}});
  });
}

}  // namespace sonde::image
