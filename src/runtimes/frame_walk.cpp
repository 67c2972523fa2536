#include "runtimes/frame_walk.h"

namespace sonde::runtimes {
namespace {

class FrameCopier {
 public:
  FrameCopier(const FrameWalk& walk, const ProcessMemory& memory) : walk_(walk), memory_(memory) {}

  uint64_t find_thread(uint64_t thread_pointer) {
    const uint64_t first_group = follow(walk_.from_root, walk_.root + (walk_.is_thread_local ? thread_pointer : 0));
    if (!walk_.has_thread_list) return first_group;
    uint64_t group = first_group;
    for (int groups = 0; groups < max_walked_groups && group != 0; ++groups) {
      const uint64_t first_thread = follow(walk_.first_thread, group);
      uint64_t thread = first_thread;
      for (int threads = 0; threads < max_walked_threads && thread != 0; ++threads) {
        if (thread_pointer - follow(walk_.thread_id, thread) < thread_descriptor_size &&
            follow(walk_.top_frame, thread) != 0) {
          return thread;
        }
        thread = next(walk_.next_thread, thread, first_thread);
      }
      group = next(walk_.next_group, group, first_group);
    }
    return 0;
  }

  CopiedFrames copy(uint64_t thread) {
    CopiedFrames copied;
    const uint64_t end =
        walk_.stride != 0 ? follow(walk_.array_start, thread) + 8 * follow(walk_.array_words, thread) : UINT64_MAX;
    uint64_t address = follow(walk_.top_frame, thread);
    copied.top_slot = last_slot_;
    while (address != 0 && address < end) {
      const auto bytes = memory_.read_bytes(address, walk_.frame_size);
      copied.is_cut = !bytes || copied.frames.size() == max_copied_frames;
      if (copied.is_cut) break;
      CopiedFrame& frame = copied.frames.emplace_back(CopiedFrame{address, {}});
      for (size_t index = 0; index < walk_.word_count; ++index) {
        const FrameWord& word = walk_.words[index];
        auto value = load<uint64_t>(&(*bytes)[word.offset]);
        if (word.indirections > 0) value = word_behind(value, word.inner_offset);
        if (word.indirections > 1) value = word_behind(value, word.second_offset);
        frame.words[index] = value;
      }
      address = walk_.stride != 0 ? address + walk_.stride : load<uint64_t>(&(*bytes)[walk_.caller_offset]);
    }
    return copied;
  }

 private:
  uint64_t word_behind(uint64_t pointer, int32_t offset) const {
    return pointer == 0 ? 0 : memory_.read((pointer & ~3ULL) + offset).value_or(0);
  }

  uint64_t follow(const PointerPath& path, uint64_t address) {
    for (size_t step = 0; step < path.steps && address != 0; ++step) {
      last_slot_ = address + path.offsets[step];
      address = memory_.read(last_slot_).value_or(0);
    }
    return address;
  }

  uint64_t next(const PointerPath& link, uint64_t item, uint64_t first) {
    const uint64_t found = link.steps == 0 ? 0 : follow(link, item);
    return found == first ? 0 : found;
  }

  const FrameWalk& walk_;
  const ProcessMemory& memory_;
  uint64_t last_slot_ = 0;
};

}  // namespace

CopiedFrames copy_frames(const FrameWalk& walk, const ProcessMemory& memory, const StoppedThread& thread) {
  FrameCopier copier(walk, memory);
  CopiedFrames copied = copier.copy(copier.find_thread(thread.thread_pointer));
  if (walk.saved_register < thread.registers.size()) copied.saved_register = thread.registers[walk.saved_register];
  return copied;
}

}  // namespace sonde::runtimes
