#include "base/json_writer.h"
#include "features/funclatency/latency_output.h"

namespace sonde::features {
namespace {

void add_call_counts(JsonWriter& json, const FunctionLatency& latency) {
  const CallCounts& counts = latency.counts;
  json.member("name", latency.function->name).member("calls", counts.calls).member("unfinished", counts.unfinished());
  json.member("p50_ns", counts.percentile(50))
      .member("p90_ns", counts.percentile(90))
      .member("p99_ns", counts.percentile(99));
  json.member("p999_ns", counts.percentile(99.9))
      .member("max_ns", counts.longest)
      .member("total_ns", counts.total_time);
  json.key("histogram").array(counts.times.buckets(), [&](const auto& bucket) {
    json.begin_object().member("from_ns", profile::LatencyHistogram::start_of(bucket.first));
    json.member("to_ns", profile::LatencyHistogram::start_of(bucket.first + 1))
        .member("calls", bucket.second)
        .end_object();
  });
}

void add_activities(JsonWriter& json, const TimeByActivity& times, uint64_t calls) {
  constexpr std::string_view states[] = {"running", "waiting", "runnable", "parked"};
  std::vector<std::pair<Activity, uint64_t>> rows(times.begin(), times.end());
  std::ranges::stable_sort(rows, std::greater(), &std::pair<Activity, uint64_t>::second);
  json.key("why").array(rows, [&](const auto& row) {
    const Activity& activity = row.first;
    json.begin_object().member("state", states[static_cast<size_t>(activity.kind)]).member("ns", row.second / calls);
    if (!activity.place.empty()) json.member("where", activity.place);
    if (!activity.lock.empty()) json.member("lock", activity.lock);
    if (!activity.waker.empty()) json.member("waker", activity.waker);
    json.end_object();
  });
}

void add_mean_call(JsonWriter& json, const CallGroup& group) {
  const uint64_t calls = std::max<uint64_t>(group.count, 1);
  json.begin_object().member("calls", group.count).member("duration_ns", group.total_time / calls);
  add_activities(json, group.times, calls);
  json.end_object();
}

}  // namespace

void print_latencies_as_json(Output& out, std::span<const FunctionLatency> latencies) {
  JsonWriter json;
  json.begin_object().key("functions").array(latencies, [&](const FunctionLatency& latency) {
    add_call_counts(json.begin_object(), latency);
    json.member("file", latency.function->file.empty() ? "[kernel]" : latency.function->file).key("bias_ns");
    latency.bias ? json.value(*latency.bias) : json.value(nullptr);
    json.member("slow_from_ns", latency.slow_from).member("slow_count", latency.slow_count);
    add_mean_call(json.key("mean_slow_call"), latency.slow);
    add_mean_call(json.key("mean_ordinary_call"), latency.ordinary);
    json.key("slow_calls").array(latency.slow_calls, [&](const ExplainedCall& call) {
      json.begin_object()
          .member("tid", call.kept.tid)
          .member("start_ns", call.kept.start)
          .member("duration_ns", call.length());
      json.member("running_ns", call.running).key("stack").array(call.stack);
      add_activities(json, call.times, 1);
      json.end_object().send(out);
    });
    json.end_object();
  });
  json.end_object().send_line(out);
}

void print_latency_interval_as_json(Output& out, std::span<const FunctionLatency> latencies, double seconds) {
  JsonWriter json;
  json.begin_object().member("time_s", seconds).key("functions").array(latencies, [&](const FunctionLatency& latency) {
    add_call_counts(json.begin_object(), latency);
    json.end_object();
  });
  json.end_object().send_line(out);
}

}  // namespace sonde::features
