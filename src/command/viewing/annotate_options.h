// The options of `annotate`, and the part of them that every command which annotates shares.
#pragma once
#include "command/input_options.h"
#include "resolve/sample_filter.h"
#include "text/annotation_text.h"

namespace sonde::command {

struct ListingOptions {
  image::Syntax syntax = image::Syntax::att;
  bool shows_source = true;
  bool shows_bytes = false;
  profile::PercentType percent_type;
  store::SourceOptions source;  // Its symfs is for the command to set.

  // -M, --source, --asm-raw, --percent-type, --prefix and --prefix-strip.
  cli::OptionTable table();
  cli::OptionTable config_keys();
  Result<> check() const;
};

struct AnnotateOptions {
  enum class View { automatic, browser, text, compact_text };

  InputOptions input;
  ListingOptions listing;
  text::AnnotationStyle style;
  resolve::FilterOptions filter;
  View view = View::automatic;
  std::optional<std::string> symbol;
  std::optional<bool> group;
  std::optional<bool> colours;
  double min_percent = 0;

  cli::OptionTable table();
};

}  // namespace sonde::command
