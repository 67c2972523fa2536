#include "image/vdso.h"

#include <elf.h>
#include <sys/auxv.h>

namespace sonde::image {

ElfFile::Opened open_own_vdso() {
  const auto* start = reinterpret_cast<const std::byte*>(getauxval(AT_SYSINFO_EHDR));
  if (!start) return fail("cannot read the vDSO", "this kernel provides none");
  // The section headers come last.
  const auto header = load<Elf64_Ehdr>(start);
  const size_t size = header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
  return ElfFile::from_memory(Bytes(start, start + size), std::string(vdso_name));
}

}  // namespace sonde::image
