// Writes JSON into a buffer, item by item. The caller opens and closes in order; commas and escapes are done here.
#pragma once
#include <string>

#include "base/output.h"
#include "base/text_buffer.h"

namespace sonde {

// Bytes that are not UTF-8 become U+FFFD, as they do in a JSON string.
std::string valid_utf8(std::string_view text);

struct JsonLayout {
  std::string_view comma = ",";
  std::string_view colon = ":";
  bool is_indented = false;  // Each item and closing bracket starts a line, with a tab for each level.
  int level = 0;             // Of the outermost value. Levels below 0 have no tabs.
  bool is_in_html = false;   // '<' is escaped, so that no string can end the script element.
};

class JsonWriter {
 public:
  explicit JsonWriter(JsonLayout layout = {}) : layout_(layout) {}

  JsonWriter& begin_object() { return open('{'); }
  JsonWriter& end_object() { return close('}'); }
  JsonWriter& begin_array() { return open('['); }
  JsonWriter& end_array() { return close(']'); }

  JsonWriter& key(std::string_view name) { return value(name).end_key(); }
  // A literal is taken to need no escapes.
  template <size_t Size>
  JsonWriter& key(const char (&name)[Size]) {
    char* at = item().extend(Size + 1);
    at[0] = at[Size] = '"';
    std::memcpy(at + 1, name, Size - 1);
    return end_key();
  }

  JsonWriter& value(std::string_view text);
  JsonWriter& value(double number);  // null, unless it is finite.
  JsonWriter& value(std::nullptr_t) { return verbatim("null"); }
  JsonWriter& value(std::integral auto number) {
    if constexpr (std::same_as<decltype(number), bool>) {
      return verbatim(number ? "true" : "false");
    } else {
      item().add_decimal(number);
      return *this;
    }
  }
  JsonWriter& member(const auto& name, const auto& content) { return key(name).value(content); }

  // `add(element)` gives the element's value, or writes it itself.
  JsonWriter& array(const auto& elements, const auto& add) {
    begin_array();
    for (const auto& element : elements) {
      if constexpr (std::is_void_v<decltype(add(element))>) {
        add(element);
      } else {
        value(add(element));
      }
    }
    return end_array();
  }
  JsonWriter& array(const auto& elements) {
    return array(elements, [](const auto& element) -> const auto& { return element; });
  }

  // One or more values or members that are JSON already.
  JsonWriter& verbatim(std::string_view json) {
    item().add(json);
    return *this;
  }
  // Starts an item whose text the caller adds.
  TextBuffer& item() {
    if (position_ == Position::after_item) add_short(layout_.comma);
    if (wants_line_ || (layout_.is_indented && position_ != Position::before_value)) add_line_break();
    position_ = Position::after_item;
    return text_;
  }
  // The next item starts a line.
  JsonWriter& new_line() {
    wants_line_ = true;
    return *this;
  }

  std::string_view text() const { return text_.view(); }
  // Forgets the text, and that a next item would need a comma.
  void clear();
  std::string take();
  // Moves the text so far to `out`. The document goes on.
  void send(Output& out);
  // As verbatim and then send, without a copy of `json`.
  void send(Output& out, std::string_view json);
  // Ends a document.
  void send_line(Output& out);

 private:
  enum class Position { before_value, after_bracket, after_item };

  JsonWriter& open(char bracket) {
    item().add(bracket);
    ++layout_.level;
    position_ = Position::after_bracket;
    return *this;
  }
  JsonWriter& close(char bracket) {
    --layout_.level;
    if (layout_.is_indented) add_line_break();
    text_.add(bracket);
    position_ = Position::after_item;
    return *this;
  }
  JsonWriter& end_key() {
    add_short(layout_.colon);
    position_ = Position::before_value;
    return *this;
  }
  // For a character or two, calling memcpy costs more than the copy.
  void add_short(std::string_view text) {
    for (const char c : text) text_.add(c);
  }
  void add_line_break() {
    wants_line_ = false;
    text_.add('\n');
    if (layout_.is_indented) text_.add_filler(0, std::max(layout_.level, 0), '\t');
  }

  JsonLayout layout_;
  TextBuffer text_;
  Position position_ = Position::before_value;
  bool wants_line_ = false;
};

}  // namespace sonde
