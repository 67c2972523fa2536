// Annotated functions in the two layouts of `annotate --stdio` and `--stdio2`.
#pragma once
#include "analysis/annotation.h"
#include "analysis/profile.h"
#include "perfdata/event_table.h"

namespace sonde::output {

struct AnnotationStyle {
  bool is_compact = false;  // --stdio2: offsets, arrows and short operands, as in the browser.
  bool shows_bytes = false;
  bool shows_samples = false;
  bool shows_period = false;
  bool lists_hot_lines = false;
  bool full_paths = false;
  bool colours = false;
  analysis::PercentType percent_type;
};

// Each of the table's events gets a column. The compact title gives the table's `samples` and `totals`.
std::string annotation_text(const analysis::Annotation& annotation, const analysis::Table& table,
                            const perfdata::EventTable& events, const AnnotationStyle& style);

}  // namespace sonde::output
