#include "capture/stacks/copy_reader.h"

#include "kernel/bpf/stack_copier_types.h"

namespace sonde::capture {

void CopyReader::take(ByteSpan record) {
  using End = image::DeepStack::End;
  static_assert(copied_page_size == image::stack_page_size &&
                int{stack_end_unknown_top} == static_cast<int>(End::unknown_top));
  const auto header = load<StackRecordHeader>(record.data());
  if (header.kind == stack_record_new_program) {
    ++totals_.new_programs;
    return;
  }
  const uint64_t first_page = header.sp / copied_page_size;
  ThreadCopies& thread = threads_[header.tid];
  image::DeepStack& stack = thread.arriving;
  thread.is_active = true;
  if (std::exchange(thread.started, header.started) != header.started) {  // The end of the last may have been lost.
    stack = {};
    thread.frames.frames.clear();
  }

  if (header.kind == stack_record_page) {
    static const DeepStacks::Page none;
    const auto index = load<uint64_t>(&record[offsetof(StackPageRecord, index)]);
    const uint64_t last_index = first_page + index - thread.last_first_page;
    const bool has_earlier = thread.last && last_index < thread.last->pages.size();
    ++totals_.pages;
    if (stack.pages.empty() && thread.last) stack.pages.reserve(thread.last->pages.size() + 1);
    stack.pages.resize(index + 1);
    stack.pages.back() = stacks_.keep(record.subspan(offsetof(StackPageRecord, bytes)),
                                      has_earlier ? thread.last->pages[last_index] : none);
    if (!stack.pages.back()) stack.end = End::no_room;
    totals_.changed_pages += !has_earlier || stack.pages.back() != thread.last->pages[last_index];
  } else if (header.kind == stack_record_probed_return) {
    const auto probed = load<ProbedReturnRecord>(record.data());
    stack.trampoline = probed.trampoline;
    stack.probed_returns.push_back({probed.cfa, probed.address});
  } else if (header.kind == stack_record_frames) {
    take_frames(record, thread);
  } else {
    const auto end = load<StackEndRecord>(record.data());
    stack.lacks_unread_range = end.has_skipped != 0;
    ++totals_.copies;
    totals_.nanoseconds += end.ended - header.started;
    if (stack.end == End::top) stack.end = static_cast<End>(end.end);
    if (!thread.frames.frames.empty())
      stack.script = programs_.name_frames(thread.program, thread.pid, header.started, thread.frames);
    thread.last = std::make_shared<const image::DeepStack>(std::exchange(stack, {}));
    thread.last_first_page = first_page;
    stacks_.add({header.tid, header.sp, end.pc, header.started, end.ended}, thread.last);
  }
}

void CopyReader::take_frames(ByteSpan record, ThreadCopies& thread) {
  FramesRecord sent;
  std::memcpy(&sent, record.data(), std::min(record.size(), sizeof sent));
  thread.pid = sent.pid;
  thread.program = sent.program;
  runtimes::CopiedFrames& copied = thread.frames;
  copied.frames.insert(copied.frames.end(), sent.frames, sent.frames + sent.count);
  copied.top_slot = sent.top_slot;
  copied.saved_register = sent.saved_register;
  copied.is_cut = sent.is_last == 0;
}

void CopyReader::forget_idle_threads() {
  absl::erase_if(threads_, [](auto& entry) { return !std::exchange(entry.second.is_active, false); });
}

}  // namespace sonde::capture
