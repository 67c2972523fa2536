// What the browser draws around its views: the title, a line of status and the hints.
#include <fmt/format.h>

#include "base/text.h"
#include "tui/browser.h"

namespace sonde::tui {

constexpr int frame_lines = 3;

void Browser::draw(Canvas& canvas) {
  if (has_quit()) return;
  Canvas body(canvas.width(), canvas.height() - frame_lines, canvas.is_unicode());
  page_ = std::max(1, body.height() - 2);
  if (!scene_.loaded) body.put(2, 1, "Collecting samples…", Ink::faint);
  for (size_t index = main_view() + !scene_.loaded; index < views_.size(); ++index) current(index).draw(body);
  canvas.paste(body, 0, 1);
  draw_title(canvas, current(main_view()));
  if (canvas.height() < frame_lines) return;
  draw_status(canvas, current(main_view()));
  draw_hints(canvas);
}

void Browser::draw_title(Canvas& canvas, const View& view) const {
  std::string left = " " + settings_.name;
  if (is_frozen_ || has_ended_) left += has_ended_ ? " (ended)" : " (frozen)";
  std::string right;
  if (scene_.loaded) {
    left += " · " + view.title();
    for (const Zoom& zoom : scene_.zooms) left.append(" › ").append(trim(zoom.text));
    if (!settings_.arrangement.times.empty()) left += " · time " + printable(settings_.arrangement.times);
    if (settings_.arrangement.ranks_by_self) left += " · by Self";
    if (settings_.arrangement.hides_kernel) left += " · no kernel";
    if (settings_.arrangement.hides_user) left += " · no user code";
    right = scene_.loaded->caption;
  }
  const int end = canvas.put(0, 0, cut_text(left, canvas.width() - 1));
  // The caption is a list, of which the first part matters most.
  const int room = canvas.width() - end - 3;
  while (text_width(right) > room && right.find(", ") != std::string::npos) right.erase(right.rfind(", "));
  if (room >= 8) {
    right = cut_text(right, room);
    canvas.put(canvas.width() - 1 - text_width(right), 0, right);
  }
  canvas.recolour(0, 0, canvas.width(), Ink::title);
}

void Browser::draw_status(Canvas& canvas, const View& view) {
  const int y = canvas.height() - 2;
  if (prompt_) {
    int x = canvas.put(1, y, prompt_->label + ": ", Ink::accent);
    x = canvas.put(x, y, text_tail(prompt_->text, canvas.width() - x - 2), Ink::strong);
    canvas.put(x, y, " ", Ink::selected);
    return;
  }
  int end = canvas.width() - 1;
  const std::string messages = settings_.messages();
  if (messages.size() > messages_seen_) {
    size_t count = 0;
    for (std::string_view rest = std::string_view(messages).substr(messages_seen_); !rest.empty();)
      count += !take_until(rest, '\n').starts_with(' ');
    const std::string text = fmt::format("{}: press l", counted(count, "note"));
    end -= text_width(text) + 2;
    canvas.put(end + 2, y, text, Ink::warning);
  }
  if (is_awaiting_work()) {
    canvas.put(1, y, fmt::format("{}… (Esc stops waiting)", jobs_.awaited()), Ink::accent, end);
  } else if (!said_.empty()) {
    canvas.put(1, y, cut_text(said_, end - 1), Ink::warning);
  } else if (scene_.loaded) {
    canvas.put(1, y, cut_text(view.detail(), end - 1), Ink::faint);
  }
}

// Help and the way out are the last two, and always show.
void Browser::draw_hints(Canvas& canvas) {
  constexpr size_t always_shown = 2;
  std::vector<Binding> hinted = all_bindings();
  if (prompt_) hinted = {{{}, "Ctrl-U", "", "clear", {}}, {{}, "Enter", "", "done", {}}, {{}, "Esc", "", "cancel", {}}};
  std::erase_if(hinted, [](const Binding& binding) { return binding.hint.empty(); });
  const auto width = [&] {
    int sum = 0;
    for (const Binding& binding : hinted) sum += text_width(binding.label) + text_width(binding.hint) + 3;
    return sum;
  };
  while (hinted.size() > always_shown && width() > canvas.width() + 1) hinted.erase(hinted.end() - always_shown - 1);
  const int y = canvas.height() - 1;
  int x = 1;
  for (const Binding& binding : hinted)
    x = canvas.put(canvas.put(x, y, binding.label, Ink::accent) + 1, y, binding.hint) + 2;
}

}  // namespace sonde::tui
