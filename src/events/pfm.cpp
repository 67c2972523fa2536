#include "events/pfm.h"

#include <algorithm>

#include <fmt/format.h>
#include <perfmon/pfmlib.h>

#include "base/shared_library.h"
#include "base/text.h"

namespace sonde::events {
namespace {

// pfm_perf_encode_arg_t, whose own header would bring in a second definition of the kernel's attr.
struct PfmEncoding {
  perfdata::Attr* attr = nullptr;
  char** full_name = nullptr;
  size_t size = sizeof(PfmEncoding);
  int index = 0;
  int cpu = 0;
  int flags = 0;
  int padding = 0;
};

struct PfmLibrary : SharedLibrary {
  PfmLibrary() : SharedLibrary({"libpfm.so.4"}, "libpfm4") {}
  SONDE_IMPORT(initialize, pfm_initialize);
  SONDE_IMPORT(encode, pfm_get_os_event_encoding);
  SONDE_IMPORT(pmu_info, pfm_get_pmu_info);
  SONDE_IMPORT(event_info, pfm_get_event_info);
  SONDE_IMPORT(next_event, pfm_get_event_next);
  SONDE_IMPORT(attr_info, pfm_get_event_attr_info);
  bool is_ready = check("cannot name vendor events") && initialize() == PFM_SUCCESS;
};

const PfmLibrary& pfm_library() {
  static const PfmLibrary library;
  return library;
}

// The library also knows the kernel's generic events, by other names and from its own reading of the machine.
bool is_vendor_pmu(const pfm_pmu_info_t& pmu) { return pmu.is_present && pmu.type != PFM_PMU_TYPE_OS_GENERIC; }

void add_pfm_event(const pfm_pmu_info_t& pmu, int index, std::vector<PfmEvent>& events) {
  pfm_event_info_t event{.size = sizeof event};
  if (pfm_library().event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS) return;
  const size_t before = events.size();
  for (int i = 0; i < event.nattrs; ++i) {
    pfm_event_attr_info_t mask{.size = sizeof mask};
    if (pfm_library().attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS || mask.type != PFM_ATTR_UMASK) continue;
    events.push_back({lower_case(fmt::format("{}.{}", event.name, mask.name)), pmu.name, mask.desc});
  }
  if (events.size() == before) events.push_back({lower_case(event.name), pmu.name, event.desc});
}

// As in EVENT:MASK:u=1:k. The library fills in defaults for the others, which are not ours.
bool has_pfm_modifier(const std::string& name, std::initializer_list<std::string_view> modifiers) {
  std::string text = lower_case(name);
  std::ranges::replace(text, '.', ':');
  return std::ranges::any_of(split_list(text, ':'), [&](std::string_view part) {
    return std::ranges::count(modifiers, take_until(part, '=')) > 0;
  });
}

}  // namespace

std::optional<PfmAttr> encode_with_pfm(const std::string& name) {
  const PfmLibrary& library = pfm_library();
  if (!library.is_ready) return std::nullopt;
  perfdata::Attr attr{.size = sizeof attr};
  PfmEncoding encoding{.attr = &attr};
  if (library.encode(name.c_str(), PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &encoding) != PFM_SUCCESS) return {};
  pfm_event_info_t event{.size = sizeof event};
  pfm_pmu_info_t pmu{.size = sizeof pmu};
  if (library.event_info(encoding.index, PFM_OS_NONE, &event) != PFM_SUCCESS) return std::nullopt;
  if (library.pmu_info(event.pmu, &pmu) != PFM_SUCCESS || !is_vendor_pmu(pmu)) return std::nullopt;
  PfmAttr encoded{{.type = attr.type, .config = attr.config, .config1 = attr.config1, .config2 = attr.config2},
                  has_pfm_modifier(name, {"u", "k", "h"}),
                  has_pfm_modifier(name, {"mg", "mh"})};
  if (encoded.names_levels) {
    encoded.attr.exclude_user = attr.exclude_user;
    encoded.attr.exclude_kernel = attr.exclude_kernel;
    encoded.attr.exclude_hv = attr.exclude_hv;
  }
  if (encoded.names_guest_or_host) {
    encoded.attr.exclude_guest = attr.exclude_guest;
    encoded.attr.exclude_host = attr.exclude_host;
  }
  return encoded;
}

std::vector<PfmEvent> list_pfm_events() {
  const PfmLibrary& library = pfm_library();
  std::vector<PfmEvent> events;
  for (int id = PFM_PMU_NONE; library.is_ready && id < PFM_PMU_MAX; ++id) {
    pfm_pmu_info_t pmu{.size = sizeof pmu};
    if (library.pmu_info(static_cast<pfm_pmu_t>(id), &pmu) != PFM_SUCCESS) continue;
    if (!is_vendor_pmu(pmu) || pmu.type != PFM_PMU_TYPE_CORE) continue;
    for (int index = pmu.first_event; index >= 0; index = library.next_event(index)) add_pfm_event(pmu, index, events);
  }
  return events;
}

}  // namespace sonde::events
