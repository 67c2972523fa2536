// Annotated functions in the two layouts of `annotate --stdio` and `--stdio2`.
#pragma once
#include "perfdata/event_table.h"
#include "profile/annotation/annotation.h"
#include "profile/tables/tables.h"

namespace sonde::text {

struct AnnotationStyle {
  bool is_compact = false;  // --stdio2: offsets, arrows and short operands, as in the browser.
  bool shows_bytes = false;
  bool shows_samples = false;
  bool shows_period = false;
  bool lists_hot_lines = false;
  bool full_paths = false;
  bool colours = false;
  profile::PercentType percent_type;
};

// Each of the table's events gets a column. The compact title gives the table's `samples` and `totals`.
std::string annotation_text(const profile::Annotation& annotation, const profile::Table& table,
                            const perfdata::EventTable& events, const AnnotationStyle& style);

}  // namespace sonde::text
