// The Firefox Profiler's "processed" format, in version 49, which the profiler upgrades as it loads it. Each thread has
// its own tables, so they are written on all workers.
#include <cmath>

#include <fmt/format.h>

#include "base/json_writer.h"
#include "features/export/exporters.h"

namespace sonde::features {
namespace {

constexpr std::string_view firefox_categories =
    R"([{"name":"Other","color":"grey","subcategories":["Other"]},)"
    R"({"name":"User","color":"yellow","subcategories":["Other","Inlined"]},)"
    R"({"name":"Kernel","color":"orange","subcategories":["Other","Inlined"]},)"
    R"({"name":"JIT","color":"green","subcategories":["Other","Inlined"]},)"
    R"({"name":"Waiting","color":"blue","subcategories":["Other"]}])";

constexpr std::string_view firefox_unused_tables =
    R"("unregisterTime":null,"pausedRanges":[],)"
    R"("markers":{"length":0,"category":[],"data":[],"endTime":[],"name":[],"phase":[],"startTime":[]},)"
    R"("nativeSymbols":{"length":0,"address":[],"functionSize":[],"libIndex":[],"name":[]})";

int firefox_category(const profile::StackFrame& frame) {
  return frame.kind == profile::StackFrame::Kind::label ? 0 : 1 + static_cast<int>(frame.kind);
}

void add_firefox_time(TextBuffer& out, uint64_t nanoseconds) {
  out.add_decimal(nanoseconds / 1'000'000);
  out.add('.');
  out.add_decimal(nanoseconds / 1000 % 1000, 3, '0');
}

// What all threads share.
struct FirefoxPlan {
  const profile::StackProfile& profile;
  const profile::StackMeasure& measure;
  bool has_weights = false;
  std::vector<std::string> names;                    // By frame, as JSON.
  std::vector<int32_t> libraries;                    // By frame: in `binaries`, or -1.
  std::vector<const profile::StackFrame*> binaries;  // A frame of each.
  std::vector<uint32_t> namesakes;                   // By thread: how many before it have its id.
};

// Gives a thread's own numbers, from 0 up, to the few of the profile's items that it uses.
class Renumbering {
 public:
  explicit Renumbering(size_t size) : numbers_(size, unused) {}

  bool has(uint32_t item) const { return numbers_[item] != unused; }
  uint32_t operator[](uint32_t item) const { return numbers_[item]; }
  void add(uint32_t item) {
    if (has(item)) return;
    numbers_[item] = items_.size();
    items_.push_back(item);
  }
  const std::vector<uint32_t>& items() const { return items_; }
  void clear() {
    for (const uint32_t item : items_) numbers_[item] = unused;
    items_.clear();
  }

 private:
  static constexpr uint32_t unused = UINT32_MAX;
  std::vector<uint32_t> numbers_;
  std::vector<uint32_t> items_;
};

class FirefoxThreadWriter {
 public:
  explicit FirefoxThreadWriter(const FirefoxPlan& plan)
      : plan_(plan),
        profile_(plan.profile),
        nodes_(profile_.nodes.size()),
        frames_(profile_.frames.size()),
        libraries_(plan.binaries.size()) {}

  // Nothing, for a thread without samples.
  std::string_view format(size_t thread) {
    json_.clear();
    number_what_is_used(profile_.samples[thread]);
    if (samples_.empty()) return {};
    json_.begin_object();
    add_identity(profile_.threads[thread]);
    add_samples();
    add_stacks();
    add_frames();
    return json_.end_object().text();
  }

 private:
  void number_what_is_used(std::span<const profile::TimedSample> samples) {
    samples_.clear();
    for (Renumbering* numbering : {&nodes_, &frames_, &libraries_}) numbering->clear();
    std::vector<uint32_t> missing;
    for (const profile::TimedSample& sample : samples) {
      if (!plan_.measure.rates[sample.event].is_used()) continue;
      samples_.push_back(&sample);
      for (uint32_t node = sample.node; node != 0 && !nodes_.has(node); node = profile_.nodes[node].parent)
        missing.push_back(node);
      for (; !missing.empty(); missing.pop_back()) nodes_.add(missing.back());  // A stack must follow its prefix.
    }
    for (const uint32_t node : nodes_.items()) frames_.add(profile_.nodes[node].frame);
    for (const uint32_t frame : frames_.items()) {
      if (plan_.libraries[frame] >= 0) libraries_.add(plan_.libraries[frame]);
    }
  }

  uint64_t time_of(const profile::TimedSample& sample) const {
    return sample.time - std::min(sample.time, profile_.timeline.first);
  }

  void add_identity(const profile::StackThread& thread) {
    const double start = std::floor(static_cast<double>(time_of(*samples_.front())) / 1000) / 1000;
    const bool is_main = thread.pid == thread.tid;
    json_.member("name", thread.name)
        .member("processName", thread.command_line.empty() ? thread.name : thread.command_line);
    json_.member("pid", fmt::format("{}{}", thread.pid, is_main ? namesake_mark(thread) : ""));
    json_.member("tid", fmt::format("{}{}", thread.tid, namesake_mark(thread))).member("isMainThread", is_main);
    json_.verbatim(R"("processType":"default","processStartupTime":0,"processShutdownTime":null)");
    json_.member("registerTime", start).verbatim(firefox_unused_tables);
  }

  // Ids must differ, but a thread that changed its name is listed under each.
  std::string namesake_mark(const profile::StackThread& thread) const {
    const size_t earlier = plan_.namesakes[&thread - profile_.threads.data()];
    return earlier == 0 ? "" : fmt::format(".{}", earlier);
  }

  void begin_table(std::string_view name, size_t length) {
    json_.new_line().key(name).begin_object().member("length", length);
  }

  void column(std::string_view name, const auto& rows, const auto& add) { json_.key(name).array(rows, add); }
  void constant_columns(std::initializer_list<std::string_view> names, const Renumbering& rows,
                        std::string_view value) {
    for (const std::string_view name : names) column(name, rows.items(), [&](uint32_t) { json_.verbatim(value); });
  }

  void add_samples() {
    begin_table("samples", samples_.size());
    column("stack", samples_, [&](const auto* sample) { return nodes_[sample->node]; });
    column("time", samples_, [&](const auto* sample) { add_firefox_time(json_.item(), time_of(*sample)); });
    const bool is_bytes = plan_.measure.unit == profile::StackUnit::bytes;
    if (is_bytes) {
      column("weight", samples_, [](const auto* sample) { return sample->period; });
    } else if (plan_.has_weights) {
      column("weight", samples_, [&](const auto* sample) {
        add_firefox_time(json_.item(), static_cast<uint64_t>(plan_.measure.of(*sample)));
      });
    } else {
      json_.member("weight", nullptr);
    }
    json_.member("weightType", is_bytes ? "bytes" : plan_.has_weights ? "tracing-ms" : "samples").end_object();
  }

  void add_stacks() {
    const auto frame_of = [&](uint32_t node) -> const auto& { return profile_.frames[profile_.nodes[node].frame]; };
    begin_table("stackTable", nodes_.items().size());
    column("prefix", nodes_.items(), [&](uint32_t node) {
      const uint32_t parent = profile_.nodes[node].parent;
      parent == 0 ? json_.value(nullptr) : json_.value(nodes_[parent]);
    });
    column("frame", nodes_.items(), [&](uint32_t node) { return frames_[profile_.nodes[node].frame]; });
    column("category", nodes_.items(), [&](uint32_t node) { return firefox_category(frame_of(node)); });
    column("subcategory", nodes_.items(), [&](uint32_t node) { return int{frame_of(node).is_inlined}; });
    json_.end_object();
  }

  // Each function has one frame. The strings are their names, and then those of the libraries.
  void add_frames() {
    const std::vector<uint32_t>& frames = frames_.items();
    const auto own_number = [&](uint32_t frame) { return frames_[frame]; };
    begin_table("frameTable", frames.size());
    column("func", frames, own_number);
    column("category", frames, [&](uint32_t frame) { return firefox_category(profile_.frames[frame]); });
    column("subcategory", frames, [&](uint32_t frame) { return int{profile_.frames[frame].is_inlined}; });
    constant_columns({"address"}, frames_, "-1");
    constant_columns({"inlineDepth"}, frames_, "0");
    constant_columns({"nativeSymbol", "innerWindowID", "implementation", "line", "column"}, frames_, "null");
    json_.end_object();

    begin_table("funcTable", frames.size());
    column("name", frames, own_number);
    column("resource", frames, [&](uint32_t frame) {
      return plan_.libraries[frame] < 0 ? int64_t{-1} : int64_t{libraries_[plan_.libraries[frame]]};
    });
    constant_columns({"isJS", "relevantForJS"}, frames_, "false");
    constant_columns({"fileName", "lineNumber", "columnNumber"}, frames_, "null");
    json_.end_object();

    begin_table("resourceTable", libraries_.items().size());
    column("lib", libraries_.items(), [](uint32_t library) { return library; });
    column("name", libraries_.items(), [&](uint32_t library) { return frames.size() + libraries_[library]; });
    constant_columns({"host"}, libraries_, "null");
    constant_columns({"type"}, libraries_, "1");
    json_.end_object().new_line().key("stringArray").begin_array();
    for (const uint32_t frame : frames) json_.verbatim(plan_.names[frame]);
    for (const uint32_t library : libraries_.items()) json_.value(plan_.binaries[library]->binary);
    json_.end_array();
  }

  const FirefoxPlan& plan_;
  const profile::StackProfile& profile_;
  Renumbering nodes_, frames_, libraries_;
  std::vector<const profile::TimedSample*> samples_;
  JsonWriter json_;
};

FirefoxPlan plan_firefox(const profile::StackProfile& profile, const profile::StackMeasure& measure) {
  FirefoxPlan plan{profile, measure};
  for (size_t i = 0; i < profile.events.size(); ++i)
    plan.has_weights |= profile.events[i].is_waiting && measure.rates[i].is_used();
  JsonWriter json;
  for (const profile::StackFrame& frame : profile.frames) plan.names.push_back(json.value(frame.name).take());
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, int32_t> libraries{{{}, -1}};
  for (const profile::StackFrame& frame : profile.frames) {
    const auto [library, is_new] = libraries.try_emplace({frame.path, frame.build_id}, plan.binaries.size());
    if (is_new) plan.binaries.push_back(&frame);
    plan.libraries.push_back(library->second);
  }
  absl::flat_hash_map<int32_t, uint32_t> seen;
  for (const profile::StackThread& thread : profile.threads) plan.namesakes.push_back(seen[thread.tid]++);
  return plan;
}

// The usual time between a running thread's samples, in milliseconds.
double firefox_interval(const FirefoxPlan& plan) {
  constexpr size_t enough = 1000;
  std::vector<uint64_t> gaps;
  for (const std::vector<profile::TimedSample>& samples : plan.profile.samples) {
    uint64_t last = 0;
    for (const profile::TimedSample& sample : std::span(samples).first(std::min(samples.size(), enough))) {
      const profile::StackEvent& event = plan.profile.events[sample.event];
      if (!plan.measure.rates[sample.event].is_used() || event.is_waiting) continue;
      if (event.unit == profile::StackUnit::nanoseconds)
        return std::max(static_cast<double>(event.period) / static_cast<double>(event.samples) / 1e6, 0.001);
      if (last != 0) gaps.push_back(sample.time - last);
      last = sample.time;
    }
  }
  std::ranges::sort(gaps);
  return gaps.empty() ? 1 : std::max(static_cast<double>(gaps[gaps.size() / 2]) / 1e6, 0.001);
}

void add_firefox_header(JsonWriter& json, const FirefoxPlan& plan, const Labels& labels) {
  const profile::StackProfile::Origin& origin = plan.profile.origin;
  Labels facts = labels;
  facts.insert({{"event", plan.measure.name}, {"host", origin.host}});
  json.key("meta").begin_object().member("preprocessedProfileVersion", 49).member("version", 24);
  json.member("product", origin.title).member("importedFrom", "sonde").member("oscpu", "Linux");
  json.member("interval", firefox_interval(plan)).member("startTime", origin.wall_time / 1'000'000);
  json.verbatim(R"("processType":0,"stackwalk":1,"symbolicated":true,"symbolicationNotSupported":true,)"
                R"("usesOnlyOneStackType":true,"doesNotUseFrameImplementation":true,"sourceCodeIsNotOnSearchfox":true,)"
                R"("markerSchema":[])");
  json.key("categories").verbatim(firefox_categories);
  json.key("extra").begin_array().begin_object().member("label", "Recording");
  json.key("entries").array(facts, [&](const auto& fact) {
    json.begin_object()
        .member("label", fact.first)
        .member("format", "string")
        .member("value", fact.second)
        .end_object();
  });
  json.end_object().end_array().end_object();
  json.key("libs").array(plan.binaries, [&](const profile::StackFrame* frame) {
    json.begin_object().member("name", frame->binary).member("path", frame->path);
    json.member("debugName", frame->binary).member("debugPath", frame->path).member("breakpadId", "");
    json.member("codeId", frame->build_id).member("arch", nullptr).end_object();
  });
  json.verbatim(R"("pages":[],"counters":[])");
}

}  // namespace

void write_firefox(Output& out, const profile::StackProfile& profile, const profile::StackMeasure& measure,
                   const Labels& labels, WorkerPool& pool) {
  const FirefoxPlan plan = plan_firefox(profile, measure);
  JsonWriter json;
  add_firefox_header(json.begin_object(), plan, labels);
  json.key("threads").begin_array();
  std::vector<std::unique_ptr<FirefoxThreadWriter>> writers(pool.size());
  std::vector<std::string_view> texts(pool.size());
  const auto format = [&](size_t thread, size_t worker) {
    if (!writers[worker]) writers[worker] = std::make_unique<FirefoxThreadWriter>(plan);
    texts[worker] = writers[worker]->format(thread);
  };
  pool.for_each_in_order(profile.samples.size(), format, [&](size_t, size_t worker) {
    if (!texts[worker].empty()) json.new_line().send(out, texts[worker]);
  });
  json.end_array().end_object().send_line(out);
}

}  // namespace sonde::features
