#include "store/kept_kernel.h"

#include <filesystem>

#include <fmt/format.h>

#include "image/elf/elf_builder.h"
#include "image/kallsyms.h"
#include "image/kernel_core.h"

namespace sonde::store {
namespace {

Result<BuildId> running_build_id(kernel::Kernel& running, const std::string& what) {
  const BuildId id = image::build_id_in_notes(as_bytes(running.read_file("/sys/kernel/notes").value_or("")));
  if (id.empty()) return fail(what, "/sys/kernel/notes gives no build id to keep it under");
  return id;
}

}  // namespace

Result<> keep_kernel_code(kernel::Kernel& running, const std::string& core, const BuildIdCache& cache) {
  constexpr uint64_t largest_code = 1 << 30;
  const std::string what = "cannot keep the kernel's code";
  const auto memory = image::KernelCore::open(core);
  if (!memory)
    return fail(what, memory.error().summary(), "run as root, outside a container; or give a vmlinux instead");
  const BuildId id = SONDE_TRY(running_build_id(running, what));
  const std::string list_path = std::filesystem::path(core).replace_filename("kallsyms");
  const std::string listing = SONDE_TRY(read_file(list_path));
  const auto list = SONDE_TRY(image::Kallsyms::parse(listing, list_path));
  const auto start = list->address_of("_stext"), end = list->address_of("_etext");
  if (!start || !end || *end <= *start || *end - *start > largest_code)
    return fail(what, list_path + " does not say where it starts and ends");
  const image::Code code = SONDE_TRY(memory->read(RuntimeAddress{raw(*start)}, *end - *start));

  // The file has addresses of its own. Readers place it by the symbols that mark the start, even those before the code.
  const auto in_file = [&](LinkAddress address) {
    return LinkAddress{address - *start + image::ElfBuilder::code_offset};
  };
  std::vector<image::Symbol> symbols{{in_file(*start), 0, "_stext"}};
  if (const auto text = list->address_of("_text")) symbols.push_back({in_file(*text), 0, "_text"});
  const auto kernel_image = list->image({}, 0, id);
  for (image::Symbol symbol : kernel_image->symbols()) {
    if (symbol.start - *start >= code.bytes.size() || symbol.name == "_text" || symbol.name == "_stext") continue;
    symbol.start = in_file(symbol.start);
    symbols.push_back(symbol);
  }
  image::ElfBuilder builder;
  const uint16_t section = builder.add_code(code.bytes);
  builder.add_segment(PT_LOAD, PF_R | PF_X, section, section);
  builder.add_build_id(id);
  SONDE_TRY(cache.add_bytes(as_bytes(listing), kallsyms_name, id, CachedPart::kallsyms));
  return cache.add_bytes(builder.finish(symbols, code.machine), kallsyms_name, id, CachedPart::kernel_code,
                         Replace::always);
}

Result<> keep_vmlinux(kernel::Kernel& running, const std::string& path, const BuildIdCache& cache) {
  const std::string what = "cannot use --vmlinux " + path;
  const UniqueFd fd = SONDE_TRY(open_regular_file(path));
  const auto file = SONDE_TRY(image::ElfFile::from_descriptor(fd.get(), path));
  const BuildId id = SONDE_TRY(running_build_id(running, what));
  if (file->build_id() != id) {
    return fail(what, fmt::format("it is not the build that runs ({})", id.hex()),
                "give the uncompressed vmlinux of this kernel's debug package");
  }
  return cache.add_file(fd.get(), kallsyms_name, id);
}

}  // namespace sonde::store
