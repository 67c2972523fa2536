#include "features/doctor/diagnosis.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "features/doctor/examiner.h"
#include "kernel/machine.h"

namespace sonde::features {
namespace {

constexpr std::string_view topic_titles[] = {
    "Container",         "Your programs",     "Kernel code",    "Whole machine",    "Other users",
    "Hardware counters", "Precise samples",   "Branch records", "Kernel addresses", "Kernel instructions",
    "tracefs",           "Tracepoint fields", "uprobes",        "kprobes",          "BPF programs",
    "Kernel types",      "Deep stacks",       "Locked memory",  "Open files",       "Sample rate"};
static_assert(std::size(topic_titles) == static_cast<size_t>(Topic::sample_rate) + 1);

constexpr std::string_view state_words[] = {"ok", "limited", "no"};

}  // namespace

std::vector<Finding> diagnose(kernel::Kernel& kernel, const kernel::LoadedBpf& bpf) {
  const Examiner examiner(kernel, bpf);
  std::vector<Finding> findings = {examiner.container(),           examiner.own_programs(), examiner.kernel_code(),
                                   examiner.whole_machine(),       examiner.other_users(),  examiner.kernel_addresses(),
                                   examiner.kernel_instructions(), examiner.bpf_programs(), examiner.kernel_types(),
                                   examiner.whole_stacks()};
  for (const auto& more : {examiner.counters(), examiner.tracing(), examiner.limits()}) {
    findings.insert(findings.end(), more.begin(), more.end());
  }
  std::ranges::sort(findings, {}, &Finding::topic);
  return findings;
}

void print_diagnosis(Output& out, kernel::Kernel& kernel, const std::vector<Finding>& findings) {
  const uint32_t uid = kernel.credentials().uid;
  const auto paranoid = kernel::read_sysctl(kernel, "perf_event_paranoid");
  out.print("Linux {} on {}, {}, as {}{}\n\n", printable(kernel.release()), printable(kernel.architecture()),
            counted(kernel::online_cpus(kernel).size(), "CPU"), uid == 0 ? "root" : fmt::format("user {}", uid),
            paranoid ? fmt::format(", kernel.perf_event_paranoid {}", *paranoid) : "");
  size_t paranoid_fixes = 0;
  bool has_sysctl = false;
  for (const Finding& finding : findings) {
    out.print("{:<8} {:<20} {}\n", state_words[static_cast<size_t>(finding.state)],
              topic_titles[static_cast<size_t>(finding.topic)], printable(finding.text));
    if (!finding.command.empty()) out.print("{:>29} {}\n", "fix:", printable(finding.command));
    if (!finding.advice.empty()) out.print("{:>29} {}\n", "advice:", finding.advice);
    has_sysctl |= finding.command.find("sysctl") != std::string::npos;
    paranoid_fixes += finding.command.find("perf_event_paranoid") != std::string::npos;
  }
  if (has_sysctl)
    out.line(
        "\nA sysctl applies to every user until the next boot; put NAME=VALUE in /etc/sysctl.d/*.conf to keep it.");
  if (paranoid_fixes > 1)
    out.line(
        "Each level of kernel.perf_event_paranoid allows all that the higher ones do, so set only the lowest that you "
        "need.");
}

}  // namespace sonde::features
