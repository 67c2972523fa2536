#include "base/json_writer.h"

#include <cmath>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace sonde {
namespace {

std::string small_document(JsonLayout layout) {
  JsonWriter json(layout);
  json.begin_object().member("a", -1).key("b").array(std::array{true, false}).key("c").begin_array().end_array();
  return json.end_object().take();
}

TEST(JsonWriter, FollowsItsLayout) {
  EXPECT_EQ(small_document({}), R"({"a":-1,"b":[true,false],"c":[]})");
  EXPECT_EQ(small_document({.comma = ", ", .colon = " : "}), R"({"a" : -1, "b" : [true, false], "c" : []})");
  EXPECT_EQ(small_document({.is_indented = true}),
            "{\n\t\"a\":-1,\n\t\"b\":[\n\t\ttrue,\n\t\tfalse\n\t],\n\t\"c\":[\n\t]\n}");
  EXPECT_EQ(small_document({.is_indented = true, .level = -1}),
            "{\n\"a\":-1,\n\"b\":[\n\ttrue,\n\tfalse\n],\n\"c\":[\n]\n}");
}

TEST(JsonWriter, KeepsItsPlaceWhileTheTextIsSent) {
  Output out;
  JsonWriter json;
  json.begin_array().value(0.5).send(out);
  json.new_line().send(out, "1,2");
  json.value(NAN).end_array().send_line(out);
  json.value("next").send_line(out);
  EXPECT_EQ(out.text(), "[0.5,\n1,2,null]\n\"next\"\n");
}

TEST(JsonWriter, NoKeyOrValueCanEndAScriptElement) {
  const std::string_view name = "</script><!--";
  EXPECT_EQ(JsonWriter({.is_in_html = true}).member(name, name).take(),
            R"("\u003c/script>\u003c!--":"\u003c/script>\u003c!--")");
}

// Every string of four of the bytes at which the rules of JSON or UTF-8 change.
TEST(JsonWriter, EscapesAndMendsAsAnotherLibraryDoes) {
  constexpr std::string_view edges = "\n\x1f\"\\a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xef\xf0\xf4\xf5";
  constexpr size_t count = edges.size();
  JsonWriter json;
  for (size_t choice = 0; choice < count * count * count * count; ++choice) {
    std::string text;
    for (size_t rest = choice; text.size() < 4; rest /= count) text += edges[rest % count];
    const std::string expected = nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    ASSERT_EQ(json.value(text).take(), expected);
    ASSERT_EQ(nlohmann::json(valid_utf8(text)).dump(), expected);
  }
}

}  // namespace
}  // namespace sonde
