#include "features/script/frame_text.h"

#include "base/text.h"
#include "profile/keys/code_aspects.h"

namespace sonde::features {
namespace {

// When the kept texts outgrow this they are all dropped, and the frames in use soon come back.
constexpr size_t kept_text_bytes = 6 << 20;

}  // namespace

void FrameText::readdress(std::span<char> text, RuntimeAddress address, bool has_inlines) {
  write_address(&text[1], raw(address));
  if (!has_inlines) return;
  // Names are printable, so every tab starts a line.
  const std::string_view lines(text.data(), text.size());
  for (size_t tab = lines.find('\t', address_width); tab != lines.npos; tab = lines.find('\t', tab + address_width)) {
    std::memcpy(&text[tab + 1], &text[1], address_width);
  }
}

void FrameText::prefetch(std::span<const resolve::FrameId> frames) const {
  for (const resolve::FrameId frame : frames) {
    if (const auto index = static_cast<size_t>(frame); index < offsets_.size()) sonde::prefetch(&offsets_[index]);
  }
  for (const resolve::FrameId frame : frames) {
    const auto index = static_cast<size_t>(frame);
    if (index >= offsets_.size() || offsets_[index] >= met_once) {
      frames_.prefetch(frame);
      continue;
    }
    for (const size_t line : {0, 64, 128}) sonde::prefetch(texts_.view().data() + offsets_[index] + line);
  }
}

void FrameText::add_and_keep(TextBuffer& out, resolve::FrameId frame, RuntimeAddress address) {
  const bool with_inlines = style_.in_stack && style_.inlines;
  const size_t start = out.size();
  if (with_inlines) {
    for (const resolve::Site& site : frames_.sites(frame)) add_site(out, frame, address, site);
  } else {
    resolve::Site site = style_.fields.has(ScriptField::srcline) ? frames_.sites(frame).front() : resolve::Site{};
    site.function = style_.fields.has(ScriptField::sym) ? frames_.function(frame) : nullptr;
    add_site(out, frame, address, site);
  }

  const std::string_view text = out.view().substr(start);
  if (texts_.size() + text.size() > kept_text_bytes) {
    texts_.clear();
    offsets_.clear();
  }
  const auto index = static_cast<size_t>(frame);
  if (index >= offsets_.size()) offsets_.resize(std::max(index + 1, frames_.size()), never_met);
  // Stray addresses, and most frames of a large program, never come again.
  if (std::exchange(offsets_[index], met_once) == never_met) return;
  offsets_[index] = texts_.size();
  const Kept kept{address, static_cast<uint32_t>(text.size()), with_inlines && frames_.sites(frame).size() > 1};
  std::memcpy(texts_.extend(sizeof kept), &kept, sizeof kept);
  texts_.add(text);
}

void FrameText::add_site(TextBuffer& out, resolve::FrameId frame, RuntimeAddress address,
                         const resolve::Site& site) const {
  const bool is_inlined = site.function && site.function->is_inlined();
  out.add(style_.in_stack ? '\t' : ' ');
  out.add_address(raw(address));
  if (style_.fields.has(ScriptField::sym)) {
    out.add(' ');
    add_function(out, frame, site.function, style_.fields.has(ScriptField::symoff));
  }
  if (style_.fields.has(ScriptField::dso) && !is_inlined) add_dso(out, frame);
  if (style_.fields.has(ScriptField::srcline)) add_source_line(out, frame, site);
  if (is_inlined) out.add(" (inlined)");
  if (style_.in_stack) out.add('\n');
}

void FrameText::add_symbol(TextBuffer& out, resolve::FrameId frame, bool with_offset) const {
  add_function(out, frame, frames_.function(frame), with_offset);
}

void FrameText::add_function(TextBuffer& out, resolve::FrameId frame, const resolve::Function* function,
                             bool with_offset) const {
  if (!function || !function->has_name()) return out.add("[unknown]");
  out.add(function->name());
  if (!with_offset) return;
  out.add('+');
  out.add_hex(frames_[frame].offset - function->identity().offset);
}

void FrameText::add_dso(TextBuffer& out, resolve::FrameId frame) const {
  using Kind = resolve::Dso::Kind;
  const resolve::Dso* dso = frames_[frame].dso;
  if (!dso) return out.add(" ([unknown])");
  out.add(" (");
  std::string& name = dso_names_[dso];
  if (name.empty()) {
    const bool is_unlisted_module =
        dso->kind() == Kind::kernel_module &&
        std::ranges::count(style_.listed_files, dso->path(), &perfdata::BuildIdEntry::path) == 0;
    name = printable(is_unlisted_module ? dso->short_name() : dso->path());
    const image::Image* kernel = style_.shows_kernel_path && dso->kind() == Kind::kernel ? dso->image() : nullptr;
    if (kernel && base_name(kernel->path()) != "kallsyms") name = printable(kernel->path());
  }
  out.add(name);
  if (style_.fields.has(ScriptField::dsoff) && (dso->kind() == Kind::file || dso->kind() == Kind::data)) {
    out.add('+');
    out.add_hex(raw(frames_[frame].offset));
  }
  out.add(')');
}

void FrameText::add_source_line(TextBuffer& out, resolve::FrameId frame, const resolve::Site& site) const {
  const resolve::FrameKey& key = frames_[frame];
  if (!key.dso) return;
  out.add("\n  ");
  if (!site.file.empty()) {
    out.add(printable(style_.full_source_path ? site.file : base_name(site.file)));
    out.add(':');
    return out.add_decimal(site.line);
  }
  out.add(profile::address_in_file(key));
}

}  // namespace sonde::features
