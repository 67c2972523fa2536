// What a recording says about its machine and itself, as the comment lines of --header.
#pragma once
#include "base/output.h"
#include "perfdata/metadata.h"

namespace sonde::text {

// `extended` is -I, which adds the CPUs, caches and memory.
void print_header(Output& out, const perfdata::Metadata& metadata, bool extended);

// The lines for one feature, which may be none.
void print_feature(Output& out, const perfdata::Features& features, perfdata::Feature feature, bool extended);

}  // namespace sonde::text
