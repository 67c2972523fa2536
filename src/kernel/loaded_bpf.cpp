#include "kernel/loaded_bpf.h"

#include <bpf/bpf.h>

namespace sonde::kernel {
namespace {

// libbpf returns a negated errno.
SysResult<int> from_libbpf(int result) {
  if (result < 0) return tl::unexpected(-result);
  return result;
}

template <typename Info>
SysResult<int> fill_bpf_info(const UniqueFd& object, Info& info) {
  uint32_t size = sizeof info;
  return from_libbpf(::bpf_obj_get_info_by_fd(object.get(), &info, &size));
}

// The arrays of a program that a recording keeps: the field that points to each, and its length in bytes.
std::array<std::pair<__u64*, uint64_t>, 7> kept_bpf_arrays(bpf_prog_info& info) {
  return {{{&info.jited_prog_insns, info.jited_prog_len},
           {&info.jited_ksyms, info.nr_jited_ksyms * sizeof(uint64_t)},
           {&info.jited_func_lens, info.nr_jited_func_lens * sizeof(uint32_t)},
           {&info.func_info, uint64_t{info.nr_func_info} * info.func_info_rec_size},
           {&info.line_info, uint64_t{info.nr_line_info} * info.line_info_rec_size},
           {&info.jited_line_info, uint64_t{info.nr_jited_line_info} * info.jited_line_info_rec_size},
           {&info.prog_tags, uint64_t{info.nr_prog_tags} * BPF_TAG_SIZE}}};
}

class RealLoadedBpf : public LoadedBpf {
 public:
  SysResult<uint32_t> next_id(uint32_t after) const override {
    uint32_t id = 0;
    return from_libbpf(::bpf_prog_get_next_id(after, &id)).map([&](int) { return id; });
  }

  // The first answer gives the lengths of the arrays, and the second fills them.
  SysResult<perfdata::BpfProgram> program(uint32_t id) const override {
    const SysResult<int> opened = from_libbpf(::bpf_prog_get_fd_by_id(id));
    if (!opened) return tl::unexpected(opened.error());
    const UniqueFd fd(*opened);
    perfdata::BpfProgram found;
    if (const auto filled = fill_bpf_info(fd, found.info); !filled) return tl::unexpected(filled.error());

    uint64_t size = 0;
    for (const auto& [pointer, length] : kept_bpf_arrays(found.info)) {
      *pointer = size;
      size += align_up(length, 8);
    }
    found.arrays.resize(size);
    bpf_prog_info request = found.info;
    request.xlated_prog_len = request.nr_map_ids = 0;
    for (const auto& [pointer, length] : kept_bpf_arrays(request)) {
      *pointer += reinterpret_cast<uintptr_t>(found.arrays.data());
    }
    if (const auto filled = fill_bpf_info(fd, request); !filled) return tl::unexpected(filled.error());
    // An interpreted program has no code of its own, and the kernel clears the pointers to what it hides.
    if (found.info.jited_prog_len == 0 || request.jited_ksyms == 0) found.info.nr_jited_ksyms = 0;
    return found;
  }

  SysResult<Bytes> types(uint32_t btf_id) const override {
    const SysResult<int> opened = from_libbpf(::bpf_btf_get_fd_by_id(btf_id));
    if (!opened) return tl::unexpected(opened.error());
    const UniqueFd fd(*opened);
    bpf_btf_info info{};
    if (const auto filled = fill_bpf_info(fd, info); !filled) return tl::unexpected(filled.error());
    Bytes table(info.btf_size);
    info = {.btf = reinterpret_cast<uintptr_t>(table.data()), .btf_size = info.btf_size};
    return fill_bpf_info(fd, info).map([&](int) { return std::move(table); });
  }
};

}  // namespace

const LoadedBpf& real_loaded_bpf() {
  static const RealLoadedBpf loaded;
  return loaded;
}

}  // namespace sonde::kernel
