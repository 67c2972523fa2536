#include "profile/keys/code_aspects.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::profile {
namespace {

using Identity = CodeAspect::Identity;

uint64_t number_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool is_named(const CodeSite& place) { return place.site.function && place.site.function->has_name(); }

// Stripped code goes by the start of its function, where its unwind entry shows one.
uint64_t shown_address(const CodeSite& place) {
  return raw(place.site.function ? place.site.function->identity().offset : place.frame->offset);
}

uint64_t offset_in_function(const CodeSite& place) { return raw(place.frame->offset) - shown_address(place); }

char mode_letter(const CodeSite& place) { return "Hk.HguHH"[static_cast<size_t>(place.frame->mode)]; }

Identity function_identity(const CodeSite& place) {
  const auto mode = static_cast<uint64_t>(place.frame->mode);
  if (place.site.function) return {number_of(place.site.function) | mode, 0};
  return {number_of(place.frame->dso) | mode, raw(place.frame->offset)};
}

// Pointers leave their top bits free.
Identity site_identity(const CodeSite& place) {
  return {number_of(place.frame), number_of(place.site.function) ^ uint64_t{place.site.line} << 48};
}

const std::string* dso_path(const CodeSite& place) { return place.frame->dso ? &place.frame->dso->path() : nullptr; }

Cell unnamed_cell(const CodeSite& place, uint64_t address) {
  return {.rank = 1, .address = address, .mode = mode_letter(place), .is_unnamed = true};
}

Cell function_cell(const CodeSite& place) {
  if (!is_named(place)) return unnamed_cell(place, shown_address(place));
  const resolve::Function& function = *place.site.function;
  return {0, function.name(), dso_path(place), shown_address(place), mode_letter(place), function.is_inlined()};
}

std::string file_text(const CodeSite& place, bool full_path) {
  return printable(full_path ? place.site.file : base_name(place.site.file));
}

// Without debug info it gives the offset in the function, after `function_name`, or failing that in the file.
std::string source_line_text(const CodeSite& place, bool full_path, std::string_view function_name) {
  if (!place.site.file.empty()) return fmt::format("{}:{}", file_text(place, full_path), place.site.line);
  if (is_named(place)) return fmt::format("{}+{}", function_name, offset_in_function(place));
  if (!place.frame->dso) return "??:0";
  return address_in_file(*place.frame);
}

}  // namespace

std::string address_in_file(const resolve::FrameKey& frame) {
  const image::Image* image = frame.dso->image();
  const auto linked = image ? image->link_address(frame.offset) : std::nullopt;
  return fmt::format("{}[{:x}]", printable(frame.dso->short_name()), linked ? raw(*linked) : raw(frame.offset));
}

CodeSite place_of(resolve::FrameId frame, const resolve::FrameTable& frames, bool with_function, bool with_source) {
  CodeSite place{&frames[frame]};
  if (with_source) place.site = frames.sites(frame).front();
  if (with_function || with_source) place.site.function = frames.function(frame);
  return place;
}

CodeAspect dso_aspect(const KeyOptions& options) {
  return {[](const CodeSite& place) { return Identity{number_of(place.frame->dso), 0}; },
          [verbose = options.verbose](const CodeSite& place) {
            const resolve::Dso* dso = place.frame->dso;
            if (!dso) return Cell{-1, "[unknown]"};
            return Cell{0, printable(verbose ? dso->path() : dso->short_name())};
          },
          false};
}

CodeAspect symbol_aspect(const KeyOptions& options) {
  if (!options.verbose) return {function_identity, function_cell};
  return {function_identity, [](const CodeSite& place) {
            const Cell plain = function_cell(place);
            Cell cell{plain.rank, fmt::format("{:<#18x} {} ", plain.address, plain.is_unnamed ? '!' : 'd'),
                      plain.owner};
            plain.append_to(cell.text);
            return cell;
          }};
}

CodeAspect symbol_offset_aspect(const KeyOptions&) {
  return {site_identity, [](const CodeSite& place) {
            if (!is_named(place)) return unnamed_cell(place, raw(place.frame->offset));
            Cell cell = function_cell(place);
            cell.text += fmt::format("+{:#x}", offset_in_function(place));
            cell.is_inlined = false;
            return cell;
          }};
}

// The largest first.
CodeAspect symbol_size_aspect(const KeyOptions&) {
  return {function_identity, [](const CodeSite& place) {
            if (!is_named(place)) return Cell{1, "unknown"};
            const uint64_t size = place.site.function->identity().size;
            return Cell{-static_cast<int64_t>(size & INT64_MAX), fmt::to_string(size)};
          }};
}

CodeAspect source_line_aspect(const KeyOptions& options) {
  return {site_identity,
          [full = options.full_source_path](const CodeSite& place) {
            const bool names_function = place.site.file.empty() && is_named(place);
            return Cell{0, source_line_text(place, full, names_function ? place.site.function->name() : "")};
          },
          true, true};
}

CodeAspect source_file_aspect(const KeyOptions& options) {
  return {[](const CodeSite& place) { return Identity{number_of(place.site.file.data()), place.site.file.size()}; },
          [full = options.full_source_path](const CodeSite& place) { return Cell{0, file_text(place, full)}; }, true,
          true};
}

// Among branches of equal weight, perf shows the higher address first.
CodeAspect graph_label_aspect(GraphKey key, const KeyOptions& options) {
  const auto describe = [key, full = options.full_source_path](const CodeSite& place) {
    const bool is_inlined = is_named(place) && place.site.function->is_inlined();
    const uint64_t address = key == GraphKey::function ? shown_address(place) : raw(place.frame->offset);
    const bool by_text = is_inlined || (key == GraphKey::source_line && !place.site.file.empty());
    Cell cell{.rank = by_text && key != GraphKey::address ? INT64_MIN : ~static_cast<int64_t>(address),
              .owner = dso_path(place),
              .is_inlined = is_inlined};
    if (!is_named(place)) {
      cell.address = address;
      cell.is_unnamed = true;
    } else if (key == GraphKey::function) {
      cell.text = place.site.function->name();
    } else {
      cell.text = place.site.function->name() + " " + source_line_text(place, full, "");
    }
    return cell;
  };
  if (key != GraphKey::function) return {site_identity, describe, true, true};
  return {function_identity, describe};
}

}  // namespace sonde::profile
