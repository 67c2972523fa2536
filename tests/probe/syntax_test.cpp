#include "probe/syntax.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "kernel/dynamic_events.h"
#include "probe/names.h"
#include "probe/patterns.h"

namespace sonde::probe {
namespace {

using ::testing::HasSubstr;
using TextPairs = std::vector<std::pair<std::string, std::string>>;

TEST(ProbeSyntax, SplitsPlacesIntoTheirParts) {
  // Group, event, function, file, line, offset, pattern, return, marker and the number of arguments.
  for (const auto& [text, parts] : TextPairs{
           {" g:e=f@a/b.c:12  x y\r\n", "g|e|f|a/b.c|12|0||0||2"},
           {"f:3@b.c", "||f|b.c|3|0||0||0"},
           {"f.isra.0+0x10", "||f.isra.0||-1|16||0||0"},
           {"c++/x.cpp:7", "|||c++/x.cpp|7|0||0||0"},
           {"f;a=b* n", "||f||-1|0|a=b*|0||1"},
           {"ns::Box<int, 2>::at(int, char) const%return $retval",
            "||ns::Box<int, 2>::at(int, char) const||-1|0||1||1"},
           {"V::operator+=+4", "||V::operator+=||-1|4||0||0"},
           {"V::operator<%return", "||V::operator<||-1|0||1||0"},
           {"operator new n", "||operator new||-1|0||0||1"},
           {"<a::T as b::U>::m:2", "||<a::T as b::U>::m||2|0||0||0"},
           {"malloc\\@GLIBC_2.2.5", "||malloc@GLIBC_2.2.5||-1|0||0||0"},
           {"sdt_libc:setjmp", "||||-1|0||0|libc:setjmp|0"},
           {"%set*", "||||-1|0||0|*:set*|0"},
       }) {
    const auto request = parse_request(text);
    ASSERT_TRUE(request) << request.error().summary();
    const ProbePoint& place = request->place;
    EXPECT_EQ(fmt::format("{}|{}|{}|{}|{}|{}|{}|{:d}|{}|{}", request->group, request->event, place.function, place.file,
                          place.line.value_or(-1), place.offset, place.pattern, place.is_return, place.marker,
                          request->arguments.size()),
              parts);
  }
}

TEST(ProbeSyntax, SaysWhatIsWrong) {
  for (const auto& [text, why] : TextPairs{{"", "no function"},
                                           {"f:x", "not a line number"},
                                           {"f:99999999999", "not a line number"},
                                           {"f+", "no number"},
                                           {"f:1%return", "more than one"},
                                           {"a.c", "needs a line"},
                                           {"1x=f", "cannot name an event"},
                                           {"f a[", "index"},
                                           {"f a->", "not an argument"},
                                           {"f a:u7", "not a type"},
                                           {"f $retval", "only when a function returns"},
                                           {"f n=$vars", "several arguments"}}) {
    const auto request = parse_request(text);
    ASSERT_FALSE(request) << text;
    EXPECT_THAT(request.error().why, HasSubstr(why));
  }
  EXPECT_FALSE(parse_line_range("f:9-3"));
  EXPECT_FALSE(parse_filter("(a | "));
}

TEST(ProbeNames, MatchAsPeopleWriteThem) {
  using Match = NamePattern::Match;
  const std::string rust = "_ZN43_$LT$shop..Cart$u20$as$u20$shop..Priced$GT$5price17h0123456789abcdefE";
  for (const auto& [typed, symbol, match] : std::vector<std::tuple<std::string, std::string, Match>>{
           {"f", "f.constprop.0.isra.0", Match::whole},
           {"f", "f@@V1", Match::whole},
           {"f", "fg", Match::none},
           {"f?", "fg", Match::whole},
           {"a::B::c", "_ZN1a1B1cEPKc", Match::whole},
           {"B::c(const char *)", "_ZN1a1B1cEPKc", Match::tail},
           {"c(int)", "_ZN1a1B1cEPKc", Match::none},
           {"::c", "_ZN1a1B1cEPKc", Match::none},
           {"max", "_Z3maxIiET_S0_S0_", Match::whole},
           {"max<long>", "_Z3maxIiET_S0_S0_", Match::none},
           {"V::operator()", "_ZN1VclEi", Match::whole},
           {"V::operator*", "_ZN1VclEi", Match::none},
           {"name", "_Z4nameB5cxx11v", Match::whole},
           {"hid", "_ZN12_GLOBAL__N_13hidEv", Match::whole},
           {"shop::total", "_RNvCs1234_4shop5total", Match::whole},
           {"Cart::price", rust, Match::tail},
           {"<Cart as Priced>::price", rust, Match::whole},
       }) {
    EXPECT_EQ(NamePattern(typed).match_symbol(symbol), match) << typed << " and " << symbol;
  }
  EXPECT_EQ(NamePattern("price").match_symbol("[abi:"), Match::none);
  EXPECT_EQ(event_name_for("ns::Box<int>::at(int) const"), "ns_Box_at");
}

TEST(ProbeErrorLog, GivesTheWordThatTheKernelPointsAt) {
  const std::string log =
      "[  12.5] trace_kprobe: error: Invalid register name\n  Command: p:g/e f a=%zz b=%di\n                     ^\n"
      "[  13.5] trace_kprobe: error: Another's\n  Command: p:g/e h\n                 ^\n";
  const kernel::LoggedError found =
      kernel::find_logged_error(log, "p:g/e f a=%zz b=%di").value_or(kernel::LoggedError());
  EXPECT_EQ(found.message, "Invalid register name");
  EXPECT_EQ(found.word, "a=%zz");
  EXPECT_FALSE(kernel::find_logged_error(log, "p:g/e f"));
}

}  // namespace
}  // namespace sonde::probe
