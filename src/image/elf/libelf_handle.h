// Owning handles of libelf, for this folder's own use. A handle serves one thread at a time.
#pragma once
#include <gelf.h>

#include <memory>

#include "base/bytes.h"

namespace sonde::image {

struct EndElf {
  void operator()(Elf* elf) const { elf_end(elf); }
};
using ElfHandle = std::unique_ptr<Elf, EndElf>;

inline void start_libelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

// Null if the bytes are not ELF. libelf writes to them only when it is asked to change or inflate something.
inline ElfHandle read_elf(ByteSpan bytes) {
  start_libelf();
  ElfHandle elf(elf_memory(const_cast<char*>(as_text(bytes).data()), bytes.size()));
  return elf_kind(elf.get()) == ELF_K_ELF ? std::move(elf) : nullptr;
}

}  // namespace sonde::image
