#include "features/view/page_service.h"

#include <cmath>

#include <absl/container/flat_hash_set.h>

#include "features/view/function_code.h"
#include "features/view/page_fields.h"
#include "web/packed_numbers.h"
#include "web/page.h"

namespace sonde::features {
namespace {

store::SourceOptions served_source_options(const command::StackSource& source, const command::ListingOptions& listing) {
  store::SourceOptions options = listing.source;
  options.symfs = source.stacks().input.recording.search.symfs;
  options.only_code = true;
  return options;
}

HttpResponse error_response(int status, const Error& error) {
  JsonWriter json;
  web::add_errors(json, std::array{error});
  return {.status = status, .body = json.take()};
}

Result<const SampleTimeline*> timeline_of(ViewedProfile& profile) {
  if (const SampleTimeline* timeline = profile.timeline()) return timeline;
  return fail_usage("the profile has no timeline");
}

Result<const profile::StackMeasure*> measure_of(const ViewedProfile& profile, const PageFields& fields) {
  return &profile.measures()[SONDE_TRY(fields.number_below("measure", profile.measures().size()))];
}

std::vector<bool> rows_through(const ViewedProfile& profile, const std::vector<bool>& frames) {
  if (std::ranges::count(frames, true) == 0) return {};
  const std::vector<profile::StackProfile::Node>& nodes = profile.shown().nodes;
  std::vector<bool> is_within(nodes.size()), rows;
  for (size_t node = 1; node < nodes.size(); ++node)
    is_within[node] = is_within[nodes[node].parent] || frames[nodes[node].frame];
  for (const profile::StackCount& row : profile.rows().all()) rows.push_back(is_within[row.node]);
  return rows;
}

void add_track(JsonWriter& json, const Track& track) {
  web::PackedNumbers bars, marks;
  for (const Track::Bar& bar : track.bars) {
    for (const double amount : {bar.running, bar.waiting, bar.lit})
      bars.add(std::llround(std::clamp(amount, 0.0, 0x1p62)));
  }
  json.begin_object().member("bars", bars.text());
  if (track.marks) {
    for (const Track::Mark& mark : *track.marks) {
      for (const uint64_t number : {mark.time, mark.period, uint64_t{mark.row}}) marks.add(number);
    }
    json.member("markCount", track.marks->size()).member("marks", marks.text());
  }
  json.end_object();
}

}  // namespace

PageService::PageService(const command::StackSource& source, const command::ListingOptions& listing, Notes& notes)
    : source_(source), syntax_(listing.syntax), files_(served_source_options(source, listing), notes) {}

void PageService::follow(Read read) {
  const std::lock_guard lock(mutex_);
  read_ = std::move(read);
}

void PageService::show(std::shared_ptr<ViewedProfile> profile) {
  const std::lock_guard lock(mutex_);
  profile_ = std::move(profile);
  read_ = nullptr;
  ++version_;
}

HttpResponse PageService::answer(const HttpRequest& request) {
  if (request.path.empty()) {
    Output page;
    web::write_served_page(page);
    return {.type = "text/html; charset=utf-8", .body = page.text()};
  }
  const auto add = request.path == "profile"   ? &PageService::add_profile
                   : request.path == "weights" ? &PageService::add_weights
                   : request.path == "tracks"  ? &PageService::add_tracks
                   : request.path == "code"    ? &PageService::add_code
                                               : nullptr;
  if (!add) return error_response(404, {"there is no such page"});
  const std::lock_guard lock(mutex_);
  const PageFields fields(request);
  if (request.path != "profile" && (!profile_ || fields.number_below("version", UINT64_MAX) != version_))
    return error_response(409, {"the profile has changed", {}, "reload the page"});
  JsonWriter json;
  if (const Result<> added = (this->*add)(json.begin_object(), fields); !added)
    return error_response(added.error().is_usage ? 400 : 500, added.error());
  return {.body = json.end_object().take()};
}

// Only the version, if the page has that one.
Result<> PageService::add_profile(JsonWriter& json, const PageFields& fields) {
  if (const Clock::time_point start = Clock::now(); read_ && (!profile_ || start >= next_read_)) {
    // The recorder may be finishing the file just then.
    Result<std::shared_ptr<ViewedProfile>> read = read_();
    if (!read && !profile_) return Failure(read.error());
    version_ += read.has_value();
    if (read) profile_ = *std::move(read);
    constexpr int rests_per_read = 5;
    next_read_ = Clock::now() + rests_per_read * (Clock::now() - start);
  }
  json.member("version", version_).member("isLive", read_ != nullptr);
  if (fields.number_below("version", UINT64_MAX) == version_) return {};
  // A live recording may have no samples of the wanted event yet.
  const web::PageStart start = source_.page_start(profile_->measures()).value_or(web::PageStart());
  web::add_profile(json, profile_->shown(), profile_->rows(), profile_->measures(), start);
  return {};
}

Result<> PageService::add_weights(JsonWriter& json, const PageFields& fields) {
  const std::vector<profile::Weight> weights = SONDE_TRY(timeline_of(*profile_))->weights_in(SONDE_TRY(fields.span()));
  web::PackedNumbers numbers;
  for (const profile::Weight& weight : weights) {
    numbers.add(weight.samples);
    if (weight.samples != 0) numbers.add(weight.period);
  }
  json.member("weights", numbers.text());
  return {};
}

Result<> PageService::add_tracks(JsonWriter& json, const PageFields& fields) {
  constexpr size_t most_bars = 4096;
  const SampleTimeline& timeline = *SONDE_TRY(timeline_of(*profile_));
  const profile::StackProfile& shown = profile_->shown();
  const ViewedSpan window = SONDE_TRY(fields.span());
  const size_t width = std::max<size_t>(1, SONDE_TRY(fields.number_below("width", most_bars + 1)));
  const profile::StackMeasure* measure = SONDE_TRY(measure_of(*profile_, fields));
  const std::vector<bool> lit = SONDE_TRY(fields.set("lit", shown.frames.size()));
  const std::vector<std::vector<uint32_t>> tracks = SONDE_TRY(fields.lists("tracks", shown.threads.size()));
  const TrackQuery query{window, width, *measure, rows_through(*profile_, lit)};
  json.key("tracks").array(tracks, [&](const auto& threads) { add_track(json, timeline.track(threads, query)); });
  return {};
}

Result<> PageService::add_code(JsonWriter& json, const PageFields& fields) {
  const profile::StackProfile& shown = profile_->shown();
  const std::vector<bool> frames = SONDE_TRY(fields.set("frames", shown.frames.size()));
  const profile::StackMeasure& measure = *SONDE_TRY(measure_of(*profile_, fields));
  const std::vector<bool> threads = SONDE_TRY(fields.set("threads", shown.threads.size()));
  std::optional<ViewedSpan> span;
  if (fields.has("to")) span = SONDE_TRY(fields.span());
  std::optional<size_t> copy;
  if (fields.has("copy")) copy = SONDE_TRY(fields.number_below("copy", SIZE_MAX));

  absl::flat_hash_set<std::pair<std::string_view, std::string_view>> wanted;
  for (size_t frame = 0; frame < frames.size(); ++frame) {
    if (frames[frame]) wanted.emplace(shown.frames[frame].name, shown.frames[frame].binary);
  }
  json.key("sides").array(profile_->sides(), [&](const ViewedProfile::Side& side) {
    resolve::Recording* recording = side.stacks.recording.get();
    if (!recording) return;
    const profile::ListingSources sources{recording->frames(), recording->machine(), &files_, syntax_,
                                          source_.stacks().input.recording.demangle};
    // Frames come in the order of their names.
    std::pair<std::string_view, std::string_view> last;
    bool did_match = false;
    const auto is_wanted = [&](const profile::StackFrame& frame) {
      if (std::exchange(last, {frame.name, frame.binary}) == std::pair(frame.name, frame.binary)) return did_match;
      if (!source_.compares()) return did_match = wanted.contains(last);
      const auto renamed = side.binaries.find(std::string(frame.binary));
      const std::string name = profile::matched_function_name(frame.name);
      return did_match = wanted.contains(std::pair<std::string_view, std::string_view>(
                 name, renamed == side.binaries.end() ? frame.binary : renamed->second));
    };
    const FunctionCode code(side.stacks, sources, profile_->amounts(side, measure, span, threads), is_wanted);
    copy ? code.add_instructions(json, *copy) : code.add_source(json);
  });
  return {};
}

}  // namespace sonde::features
