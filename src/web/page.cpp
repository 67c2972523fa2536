#include "web/page.h"

#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "embedded/web_page_css.h"
#include "embedded/web_page_html.h"
#include "embedded/web_page_js.h"
#include "embedded/web_views_css.h"

namespace sonde::web {
namespace {

void fill_page(Output& out, std::string_view title, std::string_view data) {
  std::string_view rest = embedded::web_page_html;
  const auto write_up_to = [&](std::string_view mark) {
    const size_t at = rest.find(mark);
    out.write(rest.substr(0, at));
    rest.remove_prefix(at + mark.size());
  };
  write_up_to("{{title}}");
  out.write(markup_text(title));
  write_up_to("/*{{style}}*/");
  out.write(embedded::web_page_css);
  out.write(embedded::web_views_css);
  write_up_to("{{profile}}");
  out.write(data);
  write_up_to("/*{{script}}*/");
  out.write(embedded::web_page_js);
  out.write(rest);
}

}  // namespace

void write_page(Output& out, const profile::StackProfile& profile, std::span<const profile::StackMeasure> measures,
                const PageStart& start) {
  const profile::CountRows rows(profile);
  JsonWriter json({.is_in_html = true});
  add_profile(json.begin_object(), profile, rows, measures, start);
  add_times(json.new_line(), profile, rows);
  fill_page(out, profile.origin.title, json.end_object().text());
}

void write_served_page(Output& out) { fill_page(out, "view", {}); }

std::string markup_text(std::string_view text) {
  return absl::StrReplaceAll(
      valid_utf8(printable(text)),
      {{"\"", "&quot;"}, {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\uFFFE", "\uFFFD"}, {"\uFFFF", "\uFFFD"}});
}

}  // namespace sonde::web
