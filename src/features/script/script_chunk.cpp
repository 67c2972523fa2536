#include "features/script/script_chunk.h"

namespace sonde::features {

void add_time(TextBuffer& out, uint64_t time, TimeStyle style) {
  constexpr uint64_t second = 1'000'000'000;
  out.add_decimal(time / second, 5);
  out.add('.');
  out.add_decimal(time % second / (style.nanoseconds ? 1 : 1000), style.nanoseconds ? 9 : 6, '0');
  out.add(": ");
}

void ScriptWriter::write(ScriptChunk& chunk) {
  size_t written = 0;
  for (const ScriptChunk::Gap& gap : chunk.gaps) {
    out_->write(chunk.text.view().substr(written, gap.offset - written));
    written = gap.offset;
    if (gap.kind == ScriptChunk::Gap::Kind::event) {
      out_ = &file_of_event(static_cast<uint32_t>(gap.value));
    } else if (gap.kind != ScriptChunk::Gap::Kind::repeat) {
      fill(gap);
    } else if (std::exchange(last_lines_[gap.tid], gap.value) == gap.value) {
      written += gap.size;
    }
  }
  if (out_->lend(chunk.text.view().substr(written))) chunk.text.leave_behind();
  chunk.text.clear();
  chunk.gaps.clear();
}

void ScriptWriter::fill(const ScriptChunk::Gap& gap) {
  filling_.clear();
  if (gap.kind == ScriptChunk::Gap::Kind::padding) {
    column_width_ = std::max(column_width_, gap.value);
    filling_.add_filler(gap.value, column_width_);
  } else {
    if (base_time_ == 0) base_time_ = gap.value;
    add_time(filling_, gap.value - std::min(gap.value, base_time_), time_style_);
    if (time_style_.since == TimeStyle::Since::previous_sample) base_time_ = gap.value;
  }
  out_->write(filling_.view());
}

}  // namespace sonde::features
