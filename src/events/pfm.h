// The CPU vendors' event names that libpfm4 knows, such as INST_RETIRED.ANY_P. Loading the library and detecting the
// CPU would double the run time of a short command, so that waits until a name is found nowhere else.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "perfdata/attr.h"

namespace sonde::events {

struct PfmAttr {
  perfdata::Attr attr;  // The type, the config words, and what the name's own modifiers exclude.
  bool names_levels = false;
  bool names_guest_or_host = false;
};

std::optional<PfmAttr> encode_with_pfm(const std::string& name);

struct PfmEvent {
  std::string name;
  std::string pmu;
  std::string description;
};

// Those of this machine's PMUs, with one entry for each unit mask.
std::vector<PfmEvent> list_pfm_events();

}  // namespace sonde::events
