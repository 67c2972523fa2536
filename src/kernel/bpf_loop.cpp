#include "kernel/bpf_loop.h"

#include <bpf/bpf.h>

namespace sonde::kernel {

SysResult<UniqueFd> load_bpf_loop(const std::string& name) {
  // Without a backward jump, which kernels before 5.3 refuse.
  std::vector<bpf_insn> code(2000, {.code = BPF_ALU64 | BPF_MUL | BPF_K, .dst_reg = BPF_REG_0, .imm = 33});
  code.front() = {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = 1};
  code.back() = {.code = BPF_JMP | BPF_EXIT};
  const int fd =
      ::bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, name.c_str(), "Apache-2.0", code.data(), code.size(), nullptr);
  if (fd < 0) return tl::unexpected(-fd);
  return UniqueFd(fd);
}

SysResult<> run_bpf_loop(const UniqueFd& program) {
  const std::array<std::byte, 64> packet{};
  bpf_test_run_opts run{};
  run.sz = sizeof run;
  run.data_in = packet.data();
  run.data_size_in = packet.size();
  run.repeat = 500;
  const int result = ::bpf_prog_test_run_opts(program.get(), &run);
  if (result < 0 && result != -EINTR) return tl::unexpected(-result);
  return {};
}

}  // namespace sonde::kernel
