// Rows of coloured stretches of time.
#pragma once
#include <string>
#include <vector>

#include "base/output.h"

namespace sonde::features {

// clang-format off
enum class StretchKind : uint8_t {
  running, highlighted, waiting, blocked, idle, frequency,
  disk_read, disk_write, sync, receive, send, poll, failed,
};
// clang-format on

struct Stretch {
  uint64_t start = 0, end = 0;
  StretchKind kind = StretchKind::running;
  float height = 1;   // As a part of the row's.
  uint32_t note = 0;  // In Chart::notes.
};

struct ChartRow {
  std::string label;
  std::vector<Stretch> stretches;  // By time.
};

struct Chart {
  struct Wakeup {
    uint64_t time;
    size_t from, to;  // Rows.
  };

  uint64_t start = UINT64_MAX, end = 0;
  std::vector<ChartRow> rows;
  std::vector<Wakeup> wakeups;
  std::vector<std::string> notes;  // What the pointer shows. Like the labels, they may hold any bytes.
};

void write_chart_svg(Output& out, const Chart& chart, uint32_t width);

}  // namespace sonde::features
