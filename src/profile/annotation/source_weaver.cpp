#include "profile/annotation/source_weaver.h"

#include <fmt/format.h>

#include "base/text.h"
#include "image/demangle.h"

namespace sonde::profile {
namespace {

// A statement can start some lines before the one that its code is ascribed to.
constexpr uint32_t max_lines_before = 5;

std::string without_tabs(std::string_view line) {
  std::string text;
  for (const char c : line) c == '\t' ? text.append(8 - text.size() % 8, ' ') : text += c;
  return printable(text);
}

bool is_same_place(const image::SourceFrame& a, const image::SourceFrame& b) {
  return a.line == b.line && a.file == b.file;
}

}  // namespace

SourceWeaver::SourceWeaver(const ListingSources& sources, Listing& listing)
    : sources_(sources), listing_(listing), image_(*listing.function->identity().dso->image()) {}

void SourceWeaver::add(ListingLine instruction, LinkAddress address) {
  std::vector<image::SourceFrame> frames = image_.source_frames(address);
  std::ranges::reverse(frames);
  if (!frames.empty()) {
    instruction.file = frames.back().file;
    instruction.line_number = frames.back().line;
    instruction.depth = frames.size() - 1;
  }
  // Line 0 is the compiler's own code, which interrupts nothing.
  if (sources_.files && instruction.line_number != 0) {
    const size_t size = listing_.lines.size();
    add_marks(frames);
    if (previous_.empty() || listing_.lines.size() > size || !is_same_place(previous_.back(), frames.back())) {
      add_source(frames.back(), address, instruction.depth);
    }
    previous_ = std::move(frames);
  }
  listing_.lines.push_back(std::move(instruction));
}

void SourceWeaver::add_marks(Frames frames) {
  size_t shared = 1;
  while (shared < std::min(frames.size(), previous_.size()) && frames[shared].function == previous_[shared].function &&
         is_same_place(frames[shared - 1], previous_[shared - 1])) {
    ++shared;
  }
  const auto mark = [&](std::string text, const image::SourceFrame& place, size_t depth) {
    listing_.lines.push_back(
        {ListingLine::Kind::inline_mark, std::move(text), place.file, place.line, static_cast<uint32_t>(depth)});
  };
  if (shared == frames.size() && shared < previous_.size()) {
    mark("back in " + (shared == 1 ? listed_name(*listing_.function) : name_of(frames.back())), frames.back(),
         shared - 1);
  }
  for (size_t depth = shared; depth < frames.size(); ++depth) {
    const image::SourceFrame& call = frames[depth - 1];
    mark(fmt::format("inlined {}, called at {}:{}", name_of(frames[depth]), printable(base_name(call.file)), call.line),
         call, depth);
  }
}

void SourceWeaver::add_source(const image::SourceFrame& place, LinkAddress address, uint32_t depth) {
  const auto show = [&](uint32_t number, std::string_view text) {
    listing_.lines.push_back({ListingLine::Kind::source, without_tabs(text), place.file, number, depth});
    shown_.emplace(place.file, number);
  };
  if (const std::string_view own = image_.source_text(address); !own.empty()) return show(place.line, own);
  const store::SourceFile* file = find_file(place.file);
  if (!file || place.line > file->line_count()) {
    return show(place.line, fmt::format("{}:{}", base_name(place.file), place.line));
  }
  for (uint32_t number = first_line_to_show(place); number <= place.line; ++number) {
    if (number == place.line || !trim(file->line(number)).empty()) show(number, file->line(number));
  }
}

// Lines without code are shown once, where they close a short gap to one that was shown before.
uint32_t SourceWeaver::first_line_to_show(const image::SourceFrame& place) const {
  if (previous_.empty() || previous_.back().file != place.file || previous_.back().line >= place.line ||
      place.line - previous_.back().line > max_lines_before + 1 ||
      listing_.lines.back().kind != ListingLine::Kind::instruction) {
    return place.line;
  }
  uint32_t first = place.line;
  while (!shown_.contains({place.file, first}) && !shown_.contains({place.file, first - 1})) --first;
  return first;
}

const store::SourceFile* SourceWeaver::find_file(std::string_view path) {
  const auto [known, is_new] = files_.try_emplace(path);
  if (!is_new || path.empty()) return known->second;
  const auto found = sources_.files->find(path, image_);
  if (!found) {
    listing_.warnings.push_back(found.error());
  } else if ((*found)->is_newer_than_binary()) {
    listing_.warnings.push_back(store::explain_newer_source(**found, listing_.function->identity().dso->path()));
  }
  return known->second = found.value_or(nullptr);
}

// Without parameters, which in templates can fill a screen.
std::string SourceWeaver::name_of(const image::SourceFrame& frame) const {
  if (frame.function.empty()) return "??";
  return printable(sources_.demangle ? image::demangle(frame.function, false) : std::string(frame.function));
}

}  // namespace sonde::profile
