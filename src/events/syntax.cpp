#include "events/syntax.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::events {
namespace {

bool are_modifiers(std::string_view text) {
  return !text.empty() && text.find_first_not_of(modifier_letters) == std::string_view::npos;
}

class ListParser {
 public:
  explicit ListParser(std::string_view text) : text_(text) {}

  Result<std::vector<WrittenItem>> list() {
    std::vector<WrittenItem> items;
    do items.push_back(SONDE_TRY(item()));
    while (accept(','));
    if (!at_end()) return expected("a comma between events");
    return items;
  }

  Result<std::vector<Term>> whole_terms() {
    std::vector<Term> all = SONDE_TRY(terms());
    if (!at_end()) return expected("a comma between terms");
    return all;
  }

 private:
  Result<WrittenItem> item() {
    skip_spaces();
    const size_t start = at_;
    WrittenItem item{.name = std::string(word(""))};
    if (!accept('{')) {
      at_ = start;
      return WrittenItem{.events = {SONDE_TRY(event())}};
    }
    item.is_group = true;
    do item.events.push_back(SONDE_TRY(event()));
    while (accept(','));
    if (peek() == '{') return error(at_, "groups cannot be nested");
    if (!accept('}')) return expected("a comma, or '}' to end the group");
    if (accept(':')) item.modifiers = SONDE_TRY(modifiers());
    return item;
  }

  Result<WrittenEvent> event() {
    skip_spaces();
    WrittenEvent event{.column = at_};
    event.name = word("");
    if (event.name.empty()) return peek() == '{' ? error(at_, "groups cannot be nested") : expected("an event's name");
    if (event.name.starts_with("mem:") && has_breakpoint_length(event.name)) {
      event.name += text_[at_++];
      event.name += word("");
    }
    if (event.name.ends_with(':')) return expected("modifiers or a tracepoint's name after the colon");
    if (peek() == '/') {
      SONDE_TRY(slashed_part(event));
    } else if (const size_t colon = event.name.rfind(':'); colon != std::string::npos) {
      if (are_modifiers(std::string_view(event.name).substr(colon + 1))) {
        event.modifiers = event.name.substr(colon + 1);
        event.name.resize(colon);
      }
    }
    event.text = trim(text_.substr(event.column, at_ - event.column));
    return event;
  }

  bool has_breakpoint_length(std::string_view name) const {
    return name.rfind(':') == 3 && peek() == '/' && at_ + 1 < text_.size() && std::isdigit(text_[at_ + 1] & 0xff);
  }

  Result<> slashed_part(WrittenEvent& event) {
    ++at_;
    event.has_slashes = true;
    if (!accept('/')) {
      event.terms = SONDE_TRY(terms());
      if (!accept('/')) return expected("a comma, or '/' to end the terms");
    }
    if (accept(':') || std::isalpha(peek() & 0xff)) event.modifiers = SONDE_TRY(modifiers());
    return {};
  }

  Result<std::vector<Term>> terms() {
    std::vector<Term> all;
    do {
      skip_spaces();
      Term& term = all.emplace_back(Term{.column = at_});
      term.name = word("=");
      if (term.name.empty()) return expected("a term, such as period=1000");
      if (accept('=')) term.value = SONDE_TRY(value());
    } while (accept(','));
    return all;
  }

  Result<std::string> value() {
    const bool quoted = accept('\'');
    const size_t start = at_;
    if (!quoted) {
      const std::string_view plain = word("");
      if (plain.empty()) return expected("a value after '='");
      return std::string(plain);
    }
    const size_t end = text_.find('\'', start);
    if (end == std::string_view::npos) return error(start - 1, "this quote is never closed");
    at_ = end + 1;
    return std::string(text_.substr(start, end - start));
  }

  Result<std::string> modifiers() {
    const size_t start = at_;
    const std::string_view letters = word("");
    if (letters.empty()) return expected("modifiers after the colon");
    const size_t bad = letters.find_first_not_of(modifier_letters);
    if (bad == std::string_view::npos) return std::string(letters);
    return error(start + bad, fmt::format("'{}' is not a modifier", letters[bad]));
  }

  std::string_view word(std::string_view also_ends) {
    const size_t start = at_;
    const auto ends = [&](char c) {
      return is_space(c) || c == ',' || c == '/' || c == '{' || c == '}' || also_ends.find(c) != std::string_view::npos;
    };
    while (at_ < text_.size() && !ends(text_[at_])) ++at_;
    return text_.substr(start, at_ - start);
  }

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  void skip_spaces() {
    while (is_space(peek())) ++at_;
  }
  bool at_end() {
    skip_spaces();
    return at_ == text_.size();
  }
  bool accept(char c) {
    if (at_end() || peek() != c) return false;
    ++at_;
    return true;
  }

  Failure error(size_t column, std::string why) const {
    return fail_at(text_, column, fmt::format("syntax error at column {} of the events", column + 1), std::move(why));
  }
  Failure expected(std::string_view what) const { return error(at_, fmt::format("expected {}", what)); }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

Result<std::vector<WrittenItem>> parse_event_list(std::string_view text) { return ListParser(text).list(); }

Result<std::vector<Term>> parse_terms(std::string_view text) { return ListParser(text).whole_terms(); }

Failure fail_at(std::string_view text, size_t column, std::string what, std::string why, std::string_view remedy) {
  const size_t indent = printable(text.substr(0, column)).size();
  return fail_usage(std::move(what), std::move(why),
                    fmt::format("{}\n{:{}}^\n{}", printable(text), "", indent, remedy));
}

}  // namespace sonde::events
