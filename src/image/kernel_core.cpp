#include "image/kernel_core.h"

#include <fmt/format.h>

#include "image/elf/libelf_handle.h"

namespace sonde::image {

Result<KernelCore> KernelCore::open(const std::string& path) {
  KernelCore core;
  core.path_ = path;
  core.fd_ = SONDE_TRY(open_regular_file(path));
  start_libelf();
  const ElfHandle elf(elf_begin(core.fd_.get(), ELF_C_READ, nullptr));
  GElf_Ehdr header;
  if (!gelf_getehdr(elf.get(), &header)) return fail("cannot read " + path, "it is hidden, as in a container");
  core.machine_ = header.e_machine;
  GElf_Phdr each;
  for (int index = 0; gelf_getphdr(elf.get(), index, &each); ++index) {
    if (each.p_type != PT_LOAD) continue;
    core.segments_.push_back(
        {.offset = FileOffset{each.p_offset}, .address = LinkAddress{each.p_vaddr}, .file_size = each.p_filesz});
  }
  return core;
}

Result<Code> KernelCore::read(RuntimeAddress start, uint64_t size) const {
  for (const Segment& segment : segments_) {
    const uint64_t into = raw(start) - raw(segment.address);
    if (into >= segment.file_size) continue;
    Code code{.machine = machine_, .origin = raw(start), .bytes = Bytes(std::min(size, segment.file_size - into))};
    const auto count = read_fully_at(fd_.get(), code.bytes, raw(segment.offset + into));
    if (!count) return fail_errno("cannot read " + path_, count.error());
    code.bytes.resize(*count);
    if (*count > 0) return code;
  }
  return fail("cannot read " + path_, fmt::format("it has nothing at {:x}", raw(start)));
}

}  // namespace sonde::image
