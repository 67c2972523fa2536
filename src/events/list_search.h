// What a word after `list` stands for.
#pragma once
#include "base/notes.h"
#include "events/listing.h"

namespace sonde::events {

// `wanted` is a kind such as "hw", a pattern, or empty for all. `unit` keeps only one PMU's, unless it is empty.
// `list_markers` gives the SDT markers, if they are wanted.
Result<std::vector<ListEntry>> search_entries(Catalog& catalog, const std::string& wanted, const std::string& unit,
                                              Notes& notes,
                                              const std::function<std::vector<ListEntry>()>& list_markers = {});

}  // namespace sonde::events
