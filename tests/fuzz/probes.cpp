#include "fuzz/targets.h"
#include "probe/names.h"
#include "probe/patterns.h"
#include "probe/syntax.h"

namespace sonde::fuzz {

// As each kind of text that `probe` takes, and as a symbol of the probed file.
void probes(ByteSpan input) {
  const std::string_view text = as_text(input), rest = text.substr(text.size() / 2);
  (void)probe::parse_request(text);
  (void)probe::parse_line_range(text);
  if (const auto filter = probe::parse_filter(text)) probe::passes(*filter, rest);
  probe::NamePattern(std::string(text.substr(0, text.size() / 2))).match_symbol(rest);
  require(probe::is_identifier(probe::event_name_for(text)));
}

}  // namespace sonde::fuzz
