#include "features/flame/svg.h"

#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/quantity_text.h"
#include "embedded/web_picture_css.h"
#include "profile/sampling_noise.h"
#include "web/page.h"

namespace sonde::features {
namespace {

using web::markup_text;

constexpr double svg_width = 1200, svg_margin = 10, svg_row_height = 18, svg_heading_height = 54;
constexpr double svg_min_width = 0.25, svg_letter_width = 6.7;

// What a node and all that it calls add up to.
struct FlameTotals {
  double amount[2] = {};  // The second is the baseline's.
  uint64_t samples[2] = {};
  double waiting = 0;

  void add(const FlameTotals& more) {
    for (const int side : {0, 1}) {
      amount[side] += more.amount[side];
      samples[side] += more.samples[side];
    }
    waiting += more.waiting;
  }
};

// The start of UTF-8 text, of at most this many characters.
std::string shortened_label(std::string_view text, size_t room) {
  std::vector<size_t> starts;
  for (size_t at = 0; at < text.size() && starts.size() <= room; ++at) {
    if ((text[at] & 0xc0) != 0x80) starts.push_back(at);
  }
  return starts.size() <= room ? std::string(text) : fmt::format("{}…", text.substr(0, starts[room - 1]));
}

std::vector<std::string> list_svg_caveats(const profile::StackProfile& profile) {
  std::vector<std::string> lines;
  std::ranges::transform(profile.origin.caveats, std::back_inserter(lines), &Error::summary);
  if (!profile.baseline_origin) return lines;
  for (const Error& caveat : profile.baseline_origin->caveats) {
    if (std::ranges::count(lines, caveat.summary()) == 0) lines.push_back("before: " + caveat.summary());
  }
  return lines;
}

class FlamePicture {
 public:
  FlamePicture(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure)
      : out_(out), profile_(profile), measure_(measure), totals_(profile.nodes.size()) {
    for (const profile::StackCount& count : profile.counts) {
      if (!measure.rates[count.event].is_used()) continue;
      const profile::StackEvent& event = profile.events[count.event];
      totals_[count.node].amount[event.is_baseline] += measure.of(count);
      totals_[count.node].samples[event.is_baseline] += count.samples;
      if (event.is_waiting && !event.is_baseline) totals_[count.node].waiting += measure.of(count);
    }
    for (size_t node = totals_.size() - 1; node > 0; --node) totals_[profile.nodes[node].parent].add(totals_[node]);
  }

  void draw() {
    const std::vector<Box> boxes = lay_out();
    const size_t caveats = list_svg_caveats(profile_).size();
    height_ = svg_heading_height + svg_margin +
              svg_row_height * (caveats + 1 + std::ranges::max(boxes, {}, &Box::depth).depth);
    out_.print(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)"
        "\n<style>\n{2}</style>\n"
        R"(<rect class="ground" width="100%" height="100%" rx="6"/>)"
        "\n",
        svg_width, height_, embedded::web_picture_css);
    draw_heading();
    for (const Box& box : boxes) draw_box(box);
    out_.line("</svg>");
  }

 private:
  struct Box {
    uint32_t node;
    uint32_t depth;
    double left;
    double width;
  };

  bool is_comparison() const { return std::ranges::any_of(profile_.events, &profile::StackEvent::is_baseline); }

  std::vector<Box> lay_out() const {
    const double scale = totals_[0].amount[0] > 0 ? (svg_width - 2 * svg_margin) / totals_[0].amount[0] : 0;
    std::vector<Box> boxes = {{0, 0, svg_margin, svg_width - 2 * svg_margin}};
    std::vector<double> next_left(totals_.size(), svg_margin);
    std::vector<uint32_t> depths(totals_.size());
    for (uint32_t node = 1; node < totals_.size(); ++node) {
      const uint32_t parent = profile_.nodes[node].parent;
      const Box box{node, depths[node] = depths[parent] + 1, next_left[node] = next_left[parent],
                    totals_[node].amount[0] * scale};
      next_left[parent] += box.width;
      if (box.width >= svg_min_width) boxes.push_back(box);
    }
    return boxes;
  }

  std::string amount_text(double amount) const {
    if (measure_.unit == profile::StackUnit::bytes) return size_text(amount);
    if (measure_.unit == profile::StackUnit::count) return fmt::format("{:.15g} {}", amount, measure_.name);
    return amount >= 1e9 ? fmt::format("{:.2f} s", amount / 1e9) : fmt::format("{:.2f} ms", amount / 1e6);
  }

  void draw_heading() {
    out_.print(R"(<text class="title" x="{0}" y="22">{1}</text><text class="note" x="{0}" y="41">{2}</text>)"
               "\n",
               svg_margin, markup_text(shortened_label(profile_.origin.title, 110)),
               markup_text(amount_text(totals_[0].amount[0]) +
                           (measure_.unit != profile::StackUnit::count ? " of " + measure_.name : "")));
    for (double line = svg_heading_height; const std::string& caveat : list_svg_caveats(profile_)) {
      line += svg_row_height;
      out_.print(R"(<text class="note" x="{}" y="{}">{}</text>)"
                 "\n",
                 svg_margin, line - 10, markup_text(shortened_label(caveat, 180)));
    }
    using Keys = std::vector<std::pair<std::string_view, std::string_view>>;
    const Keys keys = is_comparison() ? Keys{{"grew-2", "grew"}, {"shrank-2", "shrank"}, {"same", "noise"}}
                                      : Keys{{"user-1", "user"},
                                             {"inlined", "inlined"},
                                             {"kernel", "kernel"},
                                             {"generated", "JIT"},
                                             {"waiting", "waiting"}};
    constexpr double key_width = 78;
    double left = svg_width - key_width * static_cast<double>(keys.size());
    for (const auto& [style, name] : keys) {
      out_.print(
          R"(<rect class="{}" x="{}" y="32" width="10" height="10" rx="2"/><text class="note" x="{}" y="41">{}</text>)"
          "\n",
          style, left, left + 14, name);
      left += key_width;
    }
  }

  std::string change_style(const FlameTotals& totals) const {
    const auto measured = [&](int side) {
      const double usual =
          totals_[0].amount[side] / static_cast<double>(std::max<uint64_t>(totals_[0].samples[side], 1));
      return profile::Measured{totals.samples[side], static_cast<uint64_t>(totals.amount[side]), usual};
    };
    const double change = totals.amount[0] - totals.amount[1];
    if (change == 0 || profile::is_within_noise(measured(1), measured(0))) return "same";
    const double part = std::abs(change) / std::max(totals.amount[0], totals.amount[1]);
    return fmt::format("{}-{}", change > 0 ? "grew" : "shrank", (part >= 0.15) + (part >= 0.4));
  }

  static std::string kind_style(const profile::StackFrame& frame) {
    constexpr std::string_view kinds[] = {"user", "kernel", "generated", "waiting", "label"};
    if (frame.is_inlined) return "inlined";
    if (frame.kind != profile::StackFrame::Kind::user) return std::string(kinds[static_cast<size_t>(frame.kind)]);
    uint32_t hash = 0;  // Neighbours differ in shade, and a function always has the same one.
    for (const unsigned char letter : frame.name) hash = hash * 31 + letter;
    return fmt::format("user-{}", hash % 4);
  }

  void draw_box(const Box& box) {
    const profile::StackFrame frame = box.node == 0
                                          ? profile::StackFrame{.name = "all", .kind = profile::StackFrame::Kind::label}
                                          : profile_.frames[profile_.nodes[box.node].frame];
    const FlameTotals& totals = totals_[box.node];
    const double top = height_ - svg_margin - svg_row_height * (box.depth + 1);
    const auto rectangle = [&](std::string_view style, double left, double width) {
      out_.print(R"(<rect class="{}" x="{:.2f}" y="{}" width="{:.2f}" height="{}" rx="2"/>)", style, left, top,
                 width > 3 ? width - 1 : width, svg_row_height - 1);
    };
    out_.print("<g><title>{} ({}, {:.2f}%{})</title>", markup_text(frame.name),
               markup_text(amount_text(totals.amount[0])), 100 * box.width / (svg_width - 2 * svg_margin),
               is_comparison() ? "; before: " + markup_text(amount_text(totals.amount[1])) : "");
    rectangle(is_comparison() ? change_style(totals) : kind_style(frame), box.left, box.width);
    if (!is_comparison() && totals.waiting > 0 && frame.kind != profile::StackFrame::Kind::waiting) {
      out_.print(R"(<rect class="waited" x="{:.2f}" y="{}" width="{:.2f}" height="3"/>)", box.left,
                 top + svg_row_height - 4, std::max(box.width - 1, 0.0) * totals.waiting / totals.amount[0]);
    }
    if (const double room = (box.width - 6) / svg_letter_width; room >= 3) {
      out_.print(R"(<text x="{:.2f}" y="{}">{}</text>)", box.left + 3, top + 12,
                 markup_text(shortened_label(frame.name, static_cast<size_t>(room))));
    }
    out_.line("</g>");
  }

  Output& out_;
  const profile::StackProfile& profile_;
  const profile::StackMeasure& measure_;
  std::vector<FlameTotals> totals_;  // By node.
  double height_ = 0;
};

}  // namespace

void write_flame_svg(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure) {
  FlamePicture(out, profile, measure).draw();
}

}  // namespace sonde::features
