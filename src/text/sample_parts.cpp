#include "text/sample_parts.h"

#include <sys/utsname.h>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::text {

std::vector<std::string> register_names(const perfdata::Features& features) {
  std::string machine = features.text(perfdata::Feature::arch);
  if (utsname host{}; machine.empty() && uname(&host) == 0) machine = host.machine;

  std::vector<std::string> names;
  const auto add = [&](std::string_view list) {
    for (const std::string_view name : split_list(list, ' ')) names.emplace_back(name);
  };
  const auto add_numbered = [&](std::string_view prefix, int first, int last) {
    for (int number = first; number <= last; ++number) names.push_back(fmt::format("{}{}", prefix, number));
  };
  if (machine == "x86_64" || (machine.starts_with('i') && machine.ends_with("86"))) {
    add("AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS");
    add_numbered("R", 8, 15);
    names.resize(32, "unknown");
    for (int half = 0; half < 32; ++half) names.push_back(fmt::format("XMM{}", half / 2));
  } else if (machine == "aarch64" || machine == "arm64") {
    add_numbered("x", 0, 29);
    add("lr sp pc");
  } else if (machine.starts_with("arm")) {
    add_numbered("r", 0, 10);
    add("fp ip sp lr pc");
  } else if (machine.starts_with("ppc")) {
    add_numbered("r", 0, 31);
    add("nip msr orig_r3 ctr link xer ccr softe trap dar dsisr sier mmcra");
  } else if (machine.starts_with("riscv")) {
    add("pc ra sp gp tp t0 t1 t2 s0 s1");
    add_numbered("a", 0, 7);
    add_numbered("s", 2, 11);
    add_numbered("t", 3, 6);
  } else if (machine.starts_with("s390")) {
    add_numbered("R", 0, 15);
    add_numbered("FP", 0, 15);
    add("MASK PC");
  }
  names.resize(64, "unknown");
  return names;
}

std::string_view branch_type_name(const perfdata::Branch& branch) {
  // clang-format off
  static constexpr std::string_view names[32] = {
      "", "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET", "SYSCALL", "SYSRET", "COND_CALL", "COND_RET", "ERET", "IRQ",
      "SERROR", "NO_TX", "FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1", "ARCH_2", "ARCH_3", "ARCH_4", "ARCH_5"};
  // clang-format on
  constexpr unsigned extended = 15;
  return names[branch.type + (branch.type == extended ? branch.new_type : 0)];
}

std::string_view speculation_name(const perfdata::Branch& branch) {
  static constexpr std::string_view names[] = {"", "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH", "SPEC_CORRECT_PATH"};
  return names[branch.speculation];
}

}  // namespace sonde::text
