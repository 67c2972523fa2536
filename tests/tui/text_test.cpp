// Text on a canvas, and the shortening of names.
#include <gmock/gmock.h>

#include "tui/canvas.h"
#include "tui/short_names.h"

namespace sonde::tui {
namespace {

TEST(Canvas, PassesOnNothingThatATerminalWouldObey) {
  Canvas canvas(12, 3, true);
  canvas.put(0, 0, "a\033[2J\a\n\x7f");
  canvas.put(0, 1,
             "\xc2\x9b"
             "b\xe2\x80\xae"
             "c\xff\xc0\x9b\xe2\x94");  // CSI, a change of direction, and no UTF-8.
  canvas.put(8, 2, "│▸ cut off");
  EXPECT_EQ(canvas.text(), "a?[2J???\n?b?c???\n        │▸ c\n");

  Canvas plain(8, 1, false);
  plain.put(0, 0, "│▸…é");
  EXPECT_EQ(plain.text(), "|+~?\n");
}

TEST(ShortNames, GiveUpFirstWhatSaysLeast) {
  const std::string text = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
  const std::string sort = "void std::__sort<std::vector<std::pair<int, long> >, Less>(Iterator*, Iterator*)";
  const std::string rust = "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop::h0123456789abcdef";
  const std::tuple<std::string, int, std::string> cases[] = {
      {"parse(" + text + " const&)", 40, "parse(std::string const&)"},
      {sort, 80, sort},
      {sort, 72, "void std::__sort<std::vector<std::pair<…>>, Less>(Iterator*, Iterator*)"},
      {sort, 45, "void std::__sort<std::vector<…>, Less>(…)"},
      {sort, 20, "std::__sort<…>(…)"},
      {"app::db::Index::operator<(app::db::Index const&) const", 34, "app::db::Index::operator<(…) const"},
      {"app::db::Index::operator()(app::db::Key const&)", 24, "…::Index::operator()(…)"},
      {"Stream& operator<< <Long, Names>(Stream&, int)", 20, "operator<< <…>(…)"},
      {"(anonymous namespace)::step(int)", 20, "{anon}::step(int)"},
      {"app::Pool::run(int)::{lambda(int)#1}::operator()(int) const", 50,
       "…::run(…)::{lambda(…)#1}::operator()(…) const"},
      {rust, 55, "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop"},
      {rust, 25, "<Vec<…> as Drop>::drop"},
      {sort, 7, "__sort"},
      {"a_very_long_name_of_a_c_function", 15, "a_very_…unction"},
  };
  for (const auto& [name, width, expected] : cases) EXPECT_EQ(shorten_name(name, width), expected) << width;
  for (const std::string& name : {sort, rust, std::string(500, '<'), std::string(500, ')'), std::string("::")}) {
    for (int width = -1; width < 90; ++width) EXPECT_LE(text_width(shorten_name(name, width)), std::max(width, 0));
  }
}

}  // namespace
}  // namespace sonde::tui
