// Frames as `script` prints them. Keep one FrameText for each thread and choice of fields.
#pragma once
#include "base/text_buffer.h"
#include "features/script/script_fields.h"
#include "resolve/resolver.h"

namespace sonde::features {

struct FrameStyle {
  ScriptFields fields;
  bool in_stack = false;  // On lines of its own, rather than at the end of the sample's.
  bool inlines = true;
  bool full_source_path = false;
  std::span<const perfdata::BuildIdEntry> listed_files;  // As in perf, only a module among these goes by its path.
  bool shows_kernel_path = false;                        // That of its vmlinux, if one is used.
};

class FrameText {
 public:
  FrameText(const resolve::FrameTable& frames, FrameStyle style) : frames_(frames), style_(style) {}

  // The address, and the fields that follow from it.
  void add_frame(TextBuffer& out, resolve::FrameId frame, RuntimeAddress address) {
    const auto index = static_cast<size_t>(frame);
    if (index >= offsets_.size() || offsets_[index] >= met_once) [[unlikely]]
      return add_and_keep(out, frame, address);
    const char* start = texts_.view().data() + offsets_[index];
    const auto kept = load<Kept>(reinterpret_cast<const std::byte*>(start));
    char* text = out.extend(kept.size);
    std::memcpy(text, start + sizeof kept, kept.size);
    if (kept.address != address) readdress({text, kept.size}, address, kept.has_inlines);
  }

  // Fetches what add_frame will read for them.
  void prefetch(std::span<const resolve::FrameId> frames) const;

  // "name+0x10" and " (file)", for the fields that hold an address of another kind.
  void add_symbol(TextBuffer& out, resolve::FrameId frame, bool with_offset) const;
  void add_dso(TextBuffer& out, resolve::FrameId frame) const;

 private:
  // What comes before each text in texts_.
  struct Kept {
    RuntimeAddress address;  // The one in its text. Another process may have the same frame elsewhere.
    uint32_t size;
    uint32_t has_inlines;
  };
  static constexpr uint32_t met_once = UINT32_MAX - 1, never_met = UINT32_MAX;

  static void readdress(std::span<char> text, RuntimeAddress address, bool has_inlines);
  void add_and_keep(TextBuffer& out, resolve::FrameId frame, RuntimeAddress address);
  void add_site(TextBuffer& out, resolve::FrameId frame, RuntimeAddress address, const resolve::Site& site) const;
  void add_function(TextBuffer& out, resolve::FrameId frame, const resolve::Function* function, bool with_offset) const;
  void add_source_line(TextBuffer& out, resolve::FrameId frame, const resolve::Site& site) const;

  const resolve::FrameTable& frames_;
  FrameStyle style_;
  std::vector<uint32_t> offsets_;  // In texts_, by frame id.
  TextBuffer texts_;
  mutable absl::flat_hash_map<const resolve::Dso*, std::string> dso_names_;
};

}  // namespace sonde::features
