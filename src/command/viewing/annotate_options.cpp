#include "command/viewing/annotate_options.h"

#include "base/text.h"
#include "command/viewing/view_options.h"

namespace sonde::command {

namespace {

cli::Action syntax_action(image::Syntax& syntax) {
  return cli::with_value([&syntax](std::string_view text) -> Result<> {
    const std::string name = lower_case(trim(text));
    if (name != "att" && name != "intel") return cli::bad_value("it is not att or intel");
    syntax = name == "att" ? image::Syntax::att : image::Syntax::intel;
    return {};
  });
}

}  // namespace

cli::OptionTable ListingOptions::config_keys() {
  return {{0, "annotate.disassembler_style", syntax_action(syntax), "As -M"},
          {0, "annotate.hide_src_code",
           cli::without_value([this] { shows_source = false; }, [this] { shows_source = true; }), "As --no-source"}};
}

cli::OptionTable ListingOptions::table() {
  return {
      {'M', "disassembler-style=STYLE", syntax_action(syntax), "Write x86 code in att (the default) or intel syntax"},
      {0, "source", &shows_source, "Show source lines among the instructions (the default)"},
      {0, "asm-raw", &shows_bytes, "Show the bytes of each instruction"},
      {0, "percent-type=TYPE", cli::parsed_into(&percent_type, profile::PercentType::parse),
       "What an instruction's share is of: local-period (the default), local-hits, global-period or global-hits"},
      {0, "prefix=DIR", &source.prefix, "Look for source files under this folder"},
      {0, "prefix-strip=N", &source.prefix_strip,
       "With --prefix, first take this many directories off each source path"},
  };
}

Result<> ListingOptions::check() const {
  if (source.prefix_strip == 0 || !source.prefix.empty()) return {};
  return fail_usage("cannot use --prefix-strip", "it needs --prefix", "give the directory that holds the sources");
}

cli::OptionTable AnnotateOptions::table() {
  const auto set_view = [this](View chosen) { return cli::without_value([this, chosen] { view = chosen; }); };
  const cli::OptionTable own = {
      {'s', "symbol=NAME", &symbol, "Only this function, by its bare, qualified or mangled name"},
      {'d', "dsos=LIST", &filter.dsos, "Only functions in these programs and libraries"},
      {'C', "cpu=LIST", &filter.cpus, "Only samples from these CPUs, such as 0-3,8"},
      {0, "tui", set_view(View::browser), "Open the browser (the default on a terminal)"},
      {0, "stdio", set_view(View::text), "Print the listing as text, with addresses"},
      {0, "stdio2", set_view(View::compact_text), "Print it as the browser shows it, with offsets and arrows"},
      {'l', "print-line", &style.lists_hot_lines, "List the hottest source lines first"},
      {'P', "full-paths", &style.full_paths, "Show the whole paths of binaries and source files"},
      {'n', "show-nr-samples", &style.shows_samples, "Show numbers of samples instead of percentages"},
      {0, "show-total-period", &style.shows_period, "Show sums of periods instead of percentages"},
      {0, "percent-limit=PERCENT", percent_action([this](double least) { min_percent = least; }),
       "Leave out functions below this share of the samples"},
      {0, "group", &group, "Show the events of a group, or all events, side by side"},
      colour_option(&colours),
      {0, "skip-missing", cli::without_value([] {}), "Go on after a function that cannot be annotated, as always"},
      {'m', "modules", cli::without_value([] {}), "Read the code of kernel modules, as always"},
  };
  return input.table() + cli::OptionTable{input.heap_option(), input.itrace_option()} + own + listing.table() +
         cli::refused_options("gtk insn-stat type-stat");
}

}  // namespace sonde::command
