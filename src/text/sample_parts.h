// Words for the parts of a sample that `script` and the dump both show.
#pragma once
#include <string>
#include <vector>

#include "perfdata/features.h"
#include "perfdata/sample.h"

namespace sonde::text {

// For each of the 64 register numbers of the machine that made the recording.
std::vector<std::string> register_names(const perfdata::Features& features);

// Each is empty where the hardware did not say.
std::string_view branch_type_name(const perfdata::Branch& branch);
std::string_view speculation_name(const perfdata::Branch& branch);

}  // namespace sonde::text
