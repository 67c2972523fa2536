// --dlfilter: a shared library that decides which samples to keep.
#pragma once
#include <set>

#include "features/script/plugins/filter_abi.h"
#include "features/script/plugins/sample_facts.h"
#include "resolve/sample_filter.h"

namespace sonde::features {

// Those in the current folder, and those that perf has installed.
void list_filter_libraries(Output& out, bool at_length);

class FilterLibrary : public SampleHook {
 public:
  static Result<std::unique_ptr<FilterLibrary>> load(const std::string& name, std::vector<std::string> arguments,
                                                     Notes& notes);

  Result<> start(const resolve::Recording& recording, const resolve::SampleFilter& filter);
  bool passes_early(const HookedSample& hooked) override { return ask(judge_early_, hooked); }
  bool passes(const HookedSample& hooked) override { return ask(judge_, hooked); }
  bool has_failed() const { return failure_ < 0; }
  Result<> stop();

 private:
  FilterLibrary(std::string name, std::vector<std::string> arguments, Notes& notes)
      : name_(std::move(name)), arguments_(std::move(arguments)), instructions_(notes) {}

  static filter_abi::Services services();
  bool ask(filter_abi::Judge* judge, const HookedSample& hooked);
  filter_abi::Place describe(resolve::FrameId frame) const;
  const filter_abi::Place* sampled_place();
  const filter_abi::Place* data_place();
  int32_t place_of(uint64_t address, filter_abi::Place* place) const;
  const void* instruction(uint32_t* size);
  const char* source_line(uint32_t* line);
  int32_t read_code(uint64_t address, void* into, uint32_t size) const;
  const perfdata::Attr& attr() const { return recording_->metadata().events[current_->event].attr; }
  resolve::FrameId sampled_frame() const { return current_->resolver.sampled_frame(current_->sample); }
  Result<> check(std::string_view function, int status) const;

  std::string name_;
  std::vector<std::string> arguments_;
  std::vector<char*> argument_pointers_;
  filter_abi::Start* start_ = nullptr;
  filter_abi::Stop* stop_ = nullptr;
  filter_abi::Judge* judge_ = nullptr;
  filter_abi::Judge* judge_early_ = nullptr;
  void* data_ = nullptr;  // The library's own.
  int failure_ = 0;

  const resolve::Recording* recording_ = nullptr;
  const resolve::SampleFilter* filter_ = nullptr;
  bool is_64_bit_ = true;
  const HookedSample* current_ = nullptr;  // Only while the library judges it.

  // What the library was last given pointers to.
  filter_abi::Place sampled_{}, data_place_{};
  perfdata::Attr attr_;
  InstructionReader instructions_;
  Bytes instruction_;
  std::set<std::string, std::less<>> source_files_;
};

}  // namespace sonde::features
