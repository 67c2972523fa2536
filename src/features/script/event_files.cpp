#include "features/script/event_files.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::features {

Result<> EventFiles::open(const perfdata::Metadata& metadata, std::span<const std::string> inputs) {
  for (const perfdata::Event& event : metadata.events.all()) {
    std::string name = printable(event.name);
    std::ranges::replace(name, '/', '_');  // Or a recording could choose the folder.
    const std::string path = fmt::format("{}.{}.dump", inputs.front() == "-" ? "perf.data" : inputs.front(), name);
    if (const auto known = std::ranges::find(files_, path, &File::path); known != files_.end()) {
      by_event_.push_back(&*known);
      continue;
    }
    command::ResultFile file = SONDE_TRY(command::ResultFile::open(path, inputs));
    SONDE_TRY(file.start());
    by_event_.push_back(&files_.emplace_back(path, std::move(file)));
  }
  return {};
}

Output& EventFiles::for_sample_of(uint32_t event) {
  ++by_event_[event]->samples;
  return by_event_[event]->out;
}

Result<> EventFiles::close(Notes& notes) {
  for (File& each : files_) {
    SONDE_TRY(each.out.flush());
    notes.note(fmt::format("wrote {} to {}", counted(each.samples, "sample"), each.path));
  }
  return {};
}

}  // namespace sonde::features
