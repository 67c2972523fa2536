// What `report`, `top` and `annotate` share to open the browser.
#pragma once
#include "command/viewing/report_options.h"
#include "tui/browser.h"
#include "tui/screen.h"

namespace sonde::command {

// `wanted` is from --tui or --stdio. Null if the command is to print text instead.
std::unique_ptr<tui::Screen> choose_screen(std::optional<bool> wanted, Context& context);

tui::BrowserSettings browser_settings(std::string_view command, const ReportOptions& options,
                                      const perfdata::Metadata& metadata, tui::Screen& screen);

// Disassembles the functions that the browser asks for. Its listings last as long as it and their Dsos do.
class FunctionLister {
 public:
  FunctionLister(const ReportOptions& options, Notes& notes);

  Result<profile::Listing> list(const profile::CodeStart& code, const resolve::Machine& machine);

 private:
  const ReportOptions& options_;
  Notes& notes_;
  store::SourceFiles files_;
  resolve::FrameTable frames_;  // Not the recording's, which a live one empties.
};

// A recording that has been read once, for the browser.
class RecordedProfile : public tui::ProfileSource {
 public:
  // Settles the options, which must outlive the result.
  static Result<std::unique_ptr<RecordedProfile>> read(ReportOptions& options, resolve::Recording& recording,
                                                       tui::Screen& screen, Context& context);

  Result<profile::Snapshot> arrange(const profile::Arrangement& arrangement) override;
  std::vector<std::string> counted_keys() const override { return counts_.front().key_names(); }
  Result<profile::Listing> list(const profile::CodeStart& code) override;

  profile::CodeSamples code_samples() const;
  // Until the user quits. With `only`, that function is all there is to see.
  Result<> browse(std::string_view command, std::optional<profile::CodeStart> only = {});

 private:
  RecordedProfile(const ReportOptions& options, resolve::Recording& recording, tui::Screen& screen, Context& context);

  // The file, as read again for a range of time. The views may still refer to the Dsos of earlier ones.
  struct Part {
    ReportOptions options;
    std::shared_ptr<resolve::Recording> recording;
    std::vector<profile::SampleCounts> counts;
  };
  Result<> read_part(const std::string& times);

  const ReportOptions& options_;
  resolve::Recording& recording_;
  tui::Screen& screen_;
  Context& context_;
  Output real_error_;
  Notes progress_notes_{real_error_};  // The command's own are held back.
  FunctionLister lister_;
  std::vector<profile::SampleCounts> counts_;
  ReportOptions typed_options_;  // Before they were settled.
  bool shows_part_ = false;
  std::deque<Part> parts_;  // Only the last has its counts.
};

}  // namespace sonde::command
