#include "text/bpf_header_text.h"

#include <fmt/format.h>

#include "base/text.h"
#include "perfdata/bpf_programs.h"

namespace sonde::text {
namespace {

std::string describe_bpf_function(const perfdata::BpfFunction& function) {
  return fmt::format("{} addr {:#x} size {}", printable(function.other_name), function.address, function.size);
}

}  // namespace

void print_bpf_programs(Output& out, const perfdata::Features& features) {
  const perfdata::BpfPrograms programs = perfdata::decode_bpf_programs(features);
  if (programs.empty()) out.line("# bpf_prog_info empty");
  for (const auto& [id, program] : programs) {
    const std::vector<perfdata::BpfFunction> functions = program->functions();
    if (functions.size() == 1) {
      out.print("# bpf_prog_info {}: {}\n", id, describe_bpf_function(functions[0]));
      continue;
    }
    out.print("# bpf_prog_info {}:\n", id);
    for (size_t index = 0; index < functions.size(); ++index) {
      out.print("# \tsub_prog {}: {}\n", index, describe_bpf_function(functions[index]));
    }
  }
}

void print_bpf_type_tables(Output& out, const perfdata::Features& features) {
  const auto tables = perfdata::decode_bpf_types(features);
  if (tables.empty()) out.line("# btf info empty");
  for (const auto& [id, table] : tables) out.print("# btf info of id {}\n", id);
}

}  // namespace sonde::text
