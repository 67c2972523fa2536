// Records as the lines of `script`. Keep one formatter for each worker.
#pragma once
#include <set>

#include "features/script/frame_text.h"
#include "features/script/plugins/sample_hook.h"
#include "features/script/script_code.h"
#include "features/script/script_metrics.h"
#include "features/script/time_of_day.h"
#include "resolve/recording.h"
#include "resolve/sample_filter.h"
#include "tracepoints/printer.h"

namespace sonde::features {

struct ScriptStyle {
  bool shows_stacks = true;
  bool inlines = true;
  bool full_source_path = false;
  size_t max_stack = SIZE_MAX;
  TimeStyle time;
  std::set<perfdata::RecordType> shown_records;  // Besides samples.
  bool is_narrow = false;                        // -L.
  bool shows_kernel_path = false;
  bool splits_by_event = false;
  std::vector<std::string> last_functions;   // A stack ends at the first of these.
  std::vector<std::string> graph_functions;  // If any, a trace is shown only within calls of these.
  uint64_t address_range = 1;                // Of each address among the filter's symbols.
};

// What the formatters share.
struct ScriptPlan {
  ScriptStyle style;
  std::vector<ScriptFields> fields;  // By event.
  resolve::SampleFilter filter;
  tracepoints::Formats formats;
  std::vector<perfdata::BuildIdEntry> listed_files;
  CodeSources code;
  std::optional<TimeOfDay> time_of_day;
};

class ScriptFormatter {
 public:
  ScriptFormatter(const ScriptPlan& plan, const resolve::Recording& recording, resolve::Worker& worker);

  // Calls `visit(record)` for each, once what `add` will read for it is on its way from memory.
  template <typename Visit>
  void for_each_fetched(resolve::Records records, Visit visit) {
    if (!reach_) return void(std::ranges::for_each(records, visit));
    lookahead_.for_each_group(records, *reach_, [&](resolve::Records group) {
      // Callers come again and again, and are at hand. Sampled frames vary most.
      if (lookahead_.frames().empty()) lookahead_.resolve(group, resolve::Lookahead::Reach::sampled_frame);
      for (const auto& [style, text] : frame_texts_) text.prefetch(lookahead_.frames());
      std::ranges::for_each(group, visit);
    });
  }

  void set_hook(SampleHook& hook) { hook_ = &hook; }
  void add(const perfdata::OrderedRecord& record);
  ScriptChunk& chunk() { return chunk_; }

 private:
  struct EventLayout {
    ScriptFields fields;
    bool has_stack = false;
    bool has_instructions = false;
    bool is_branch = false;
    std::string label;
    FrameText* frame_text = nullptr;
    const tracepoints::Tracepoint* tracepoint = nullptr;
  };

  bool is_selected(const perfdata::Sample& sample, const resolve::Thread& thread);
  bool is_within_graph(const perfdata::Sample& sample);
  void add_metrics(const perfdata::OrderedRecord& record);
  void add_sample(uint32_t index, const perfdata::Sample& sample, perfdata::Record record);
  void add_side_band(const perfdata::OrderedRecord& record);
  void add_start(const EventLayout& layout, const perfdata::Origin& origin, perfdata::Record record);
  void add_misc(perfdata::Record record);
  void add_data_fields(const EventLayout& layout, const perfdata::Sample& sample, const perfdata::Attr& attr);
  void add_traced_branch(const EventLayout& layout, const perfdata::Sample& sample);
  void add_named_address(const EventLayout& layout, uint64_t address);
  void add_data_source(uint64_t data_src);
  void add_place(const EventLayout& layout, const perfdata::Sample& sample, const perfdata::Attr& attr);
  size_t shown_depth(std::span<const resolve::FrameId> stack) const;
  void add_bpf_output(ByteSpan bytes);
  void add_registers(const perfdata::Registers& registers);
  void add_branch(const EventLayout& layout, const perfdata::Branch& branch);
  void add_branch_end(const EventLayout& layout, uint64_t address);

  const ScriptPlan& plan_;
  const resolve::Recording& recording_;
  perfdata::SampleDecoder& decoder_;
  resolve::Resolver& resolver_;
  resolve::Lookahead& lookahead_;
  std::optional<resolve::Lookahead::Reach> reach_;  // None if no frame is printed.
  SampleHook* hook_ = nullptr;
  std::vector<EventLayout> layouts_;
  std::map<std::pair<ScriptFields, bool>, FrameText> frame_texts_;
  std::optional<tracepoints::Printer> trace_printer_;
  std::vector<std::string> register_names_;
  absl::flat_hash_map<const std::string*, std::string> printable_names_;
  absl::flat_hash_map<uint64_t, std::string> data_sources_;
  absl::flat_hash_map<resolve::FrameId, bool> selected_frames_;
  std::vector<uint64_t> selected_addresses_;
  absl::flat_hash_map<int32_t, uint32_t> graph_depths_;  // By thread: of the call of a graph function that it is in.
  std::optional<ScriptMetrics> metrics_;
  std::optional<TimeOfDay> time_of_day_ = plan_.time_of_day;
  ScriptChunk chunk_;
  TextBuffer& out_ = chunk_.text;
  ScriptCode code_{plan_.code, recording_, resolver_, chunk_};
};

}  // namespace sonde::features
