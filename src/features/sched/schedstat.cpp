#include "features/sched/schedstat.h"

#include <ranges>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/text.h"
#include "perfdata/side_band.h"

namespace sonde::features {
namespace {

constexpr uint32_t oldest_schedstat = 15, schedstat_with_names = 17, newest_schedstat = 17;
constexpr size_t schedstat_cpu_counters = 9;

// The kernel keeps only a CPU's last three counters in 64 bits.
bool is_wide_counter(const Schedstat::Place& place, size_t index) {
  return place.second == Schedstat::whole_cpu && index >= schedstat_cpu_counters - 3;
}

Result<> check_schedstat_version(uint32_t version) {
  if (version >= oldest_schedstat && version <= newest_schedstat) return {};
  return fail("cannot read the scheduler's counters", fmt::format("they are of version {}, and sonde knows {} to {}",
                                                                  version, oldest_schedstat, newest_schedstat));
}

}  // namespace

// As in the kernel's Documentation/scheduler/sched-stats.rst.
std::vector<std::string> Schedstat::counter_names(bool of_domain) const {
  if (!of_domain) {
    return {"yld_count",  "array_exp",   "sched_count", "sched_goidle", "ttwu_count",
            "ttwu_local", "rq_cpu_time", "run_delay",   "pcount"};
  }
  const std::string balancing =
      fmt::format("count,balanced,failed,{},gained,hot_gained,nobusyq,nobusyg",
                  version < 17 ? "imbalance" : "imbalance_load,imbalance_util,imbalance_task,imbalance_misfit");
  std::vector<std::string> names;
  for (const std::string_view state : split_list(version < 16 ? "idle,busy,newidle" : "busy,idle,newidle")) {
    for (const std::string_view name : split_list(balancing)) names.push_back(fmt::format("{}_lb_{}", state, name));
  }
  names.insert(names.end(),
               {"alb_count", "alb_failed", "alb_pushed", "sbe_count", "sbe_balanced", "sbe_pushed", "sbf_count",
                "sbf_balanced", "sbf_pushed", "ttwu_wake_remote", "ttwu_move_affine", "ttwu_move_balance"});
  return names;
}

Result<Schedstat> Schedstat::parse(std::string_view text) {
  Schedstat stat;
  Place place;
  for (LineReader lines(text); auto line = lines.next();) {
    const std::string_view label = take_word(*line);
    if (label == "version") stat.version = parse_unsigned(trim(*line)).value_or(0);
    if (label == "timestamp") stat.jiffies = parse_unsigned(trim(*line)).value_or(0);
    const bool is_domain = label.starts_with("domain");
    if (!is_domain && !label.starts_with("cpu")) continue;
    SONDE_TRY(check_schedstat_version(stat.version));
    const auto number = static_cast<uint16_t>(parse_unsigned(label.substr(is_domain ? 6 : 3)).value_or(0));
    place = is_domain ? Place(place.first, number) : Place(number, whole_cpu);
    Counters& counters = stat.places[place] = {};
    if (is_domain && stat.version >= schedstat_with_names) counters.domain_name = take_word(*line);
    if (is_domain) counters.domain_mask = take_word(*line);
    for (const std::string_view word : split_list(*line, ' '))
      counters.values.push_back(parse_unsigned(word).value_or(0));
    if (counters.values.size() != stat.counter_names(is_domain).size())
      return fail("cannot read the scheduler's counters",
                  fmt::format("{} has {}", printable(label), counters.values.size()));
  }
  SONDE_TRY(check_schedstat_version(stat.version));
  return stat;
}

Bytes Schedstat::records() const {
  constexpr size_t domain_body_size = 200;  // Whatever the version.
  Bytes all;
  for (const auto& [place, counters] : places) {
    const bool is_domain = place.second != whole_cpu;
    Bytes body;
    ByteWriter out(body);
    out.write<uint64_t>(jiffies);
    out.write<uint32_t>(place.first);
    out.write<uint16_t>(version);
    out.write<uint16_t>(is_domain ? place.second : 0);
    for (size_t index = 0; const uint64_t value : counters.values)
      is_wide_counter(place, index++) ? out.write<uint64_t>(value) : out.write<uint32_t>(value);
    if (is_domain) body.resize(domain_body_size);
    encode_record(is_domain ? perfdata::RecordType::schedstat_domain : perfdata::RecordType::schedstat_cpu, 0, body,
                  all);
  }
  return all;
}

Bytes Schedstat::domain_feature() const {
  std::map<uint32_t, uint32_t> domain_counts;
  uint32_t most = 0;
  for (const auto& [place, counters] : places)
    most = std::max(most, domain_counts[place.first] += place.second != whole_cpu);
  Bytes bytes;
  ByteWriter out(bytes);
  out.write<uint32_t>(version);
  out.write<uint32_t>(most);
  for (const auto& [place, counters] : places) {
    if (place.second == whole_cpu) {
      out.write<uint32_t>(place.first);
      out.write<uint32_t>(domain_counts[place.first]);
      continue;
    }
    out.write<uint32_t>(place.second);
    if (version >= schedstat_with_names) perfdata::write_feature_string(out, counters.domain_name);
    perfdata::write_feature_string(out, counters.domain_mask);
    perfdata::write_feature_string(out, cpus_of_mask(counters.domain_mask));
  }
  return bytes;
}

Result<Schedstat> Schedstat::since(const Schedstat& before) const {
  Schedstat change{version, jiffies - before.jiffies};
  for (const auto& [place, counters] : places) {
    const auto old = before.places.find(place);
    if (old == before.places.end() || old->second.values.size() != counters.values.size()) continue;
    std::vector<uint64_t>& values = (change.places[place] = counters).values;
    for (size_t index = 0; index < values.size(); ++index)
      values[index] =
          (values[index] - old->second.values[index]) & (is_wide_counter(place, index) ? UINT64_MAX : UINT32_MAX);
  }
  if (change.places.empty())
    return fail("cannot show the scheduler's counters", "no CPU has two readings",
                "record with 'sonde sched stats record'");
  return change;
}

void SchedstatReader::take(perfdata::Record record, ByteOrder order) {
  const bool is_domain = record.type() == perfdata::RecordType::schedstat_domain;
  if (!is_domain && record.type() != perfdata::RecordType::schedstat_cpu) return;
  ByteReader in(record.body(), order);
  const auto jiffies = in.read<uint64_t>();
  const auto cpu = in.read<uint32_t>();
  const auto version = in.read<uint16_t>(), domain = in.read<uint16_t>();
  if (before_.places.empty()) before_.version = after_.version = version;
  const Schedstat::Place place(cpu, is_domain ? domain : Schedstat::whole_cpu);
  std::vector<uint64_t> values(before_.counter_names(is_domain).size());
  for (size_t index = 0; uint64_t& value : values)
    value = is_wide_counter(place, index++) ? in.read<uint64_t>() : in.read<uint32_t>();
  if (!in.ok() || version != before_.version) return;
  Schedstat& reading = before_.places.contains(place) ? after_ : before_;
  reading.jiffies = jiffies;
  reading.places[place].values = std::move(values);
}

Result<Schedstat> SchedstatReader::difference(const perfdata::Features& features) && {
  ByteReader in = features.reader(perfdata::Feature::cpu_domain_info);
  const auto version = in.read<uint32_t>();
  in.read<uint32_t>();  // The most domains that a CPU has.
  while (in.ok() && in.remaining() > 0) {
    const auto cpu = in.read<uint32_t>();
    for (auto left = in.read<uint32_t>(); left > 0 && in.ok(); --left) {
      const auto found = after_.places.find({cpu, in.read<uint32_t>() & UINT16_MAX});
      Schedstat::Counters unused, &counters = found == after_.places.end() ? unused : found->second;
      if (version >= schedstat_with_names) counters.domain_name = perfdata::read_feature_string(in);
      counters.domain_mask = perfdata::read_feature_string(in);
      perfdata::read_feature_string(in);
    }
  }
  Schedstat change = SONDE_TRY(after_.since(before_));
  SONDE_TRY(check_schedstat_version(change.version));
  return change;
}

std::string cpus_of_mask(std::string_view mask) {
  std::vector<int> cpus;
  int first = 0;
  for (const char digit : mask | std::views::reverse) {
    const auto bits = parse_hex({&digit, 1});
    for (int bit = 0; bits && bit < 4; ++bit) {
      if (*bits >> bit & 1) cpus.push_back(first + bit);
    }
    if (bits) first += 4;
  }
  return format_cpu_list(cpus);
}

}  // namespace sonde::features
