// The header's lines about the BPF programs that were loaded during a recording.
#pragma once
#include "base/output.h"
#include "perfdata/features.h"

namespace sonde::text {

void print_bpf_programs(Output& out, const perfdata::Features& features);
void print_bpf_type_tables(Output& out, const perfdata::Features& features);

}  // namespace sonde::text
