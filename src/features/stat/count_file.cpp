#include "features/stat/count_file.h"

#include <bit>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "events/generic_events.h"
#include "perfdata/reading/reader.h"

namespace sonde::features {
namespace {

using perfdata::RecordType;

enum class EventUpdate : uint64_t { unit, scale };
enum class StatSetting : uint64_t { aggregation, interval, scales };

constexpr size_t thread_name_size = 16;
constexpr size_t thread_entry_size = sizeof(uint64_t) + thread_name_size;

// By their numbers in the file. perf has renumbered the others between versions.
constexpr Aggregation stored_aggregations[] = {Aggregation::cpu, Aggregation::global, Aggregation::socket,
                                               Aggregation::die};

// Ids only have to tell events apart here, and a tool event has none of the kernel's.
uint64_t stored_id(size_t event) { return event + 1; }

template <typename Fill>
void add_count_record(Bytes& records, RecordType type, Fill fill) {
  ByteWriter writer(records);
  const size_t start = writer.size();
  writer.write<perfdata::RecordHeader>({type});
  fill(writer);
  writer.append_zeros(align_up(writer.size(), 8) - writer.size());
  writer.patch<uint16_t>(start + offsetof(perfdata::RecordHeader, size), writer.size() - start);
}

void add_event_units(Bytes& records, const events::Plan& plan) {
  for (size_t index = 0; index < plan.size(); ++index) {
    const auto update = [&](EventUpdate kind, auto fill) {
      add_count_record(records, RecordType::event_update, [&](ByteWriter& writer) {
        writer.write<EventUpdate>(kind);
        writer.write<uint64_t>(stored_id(index));
        fill(writer);
      });
    };
    const events::PlannedEvent& event = plan[index];
    if (!event.unit.empty())
      update(EventUpdate::unit, [&](ByteWriter& writer) { writer.write_padded_string(event.unit.substr(0, 255), 8); });
    if (event.scale != 1) update(EventUpdate::scale, [&](ByteWriter& writer) { writer.write<double>(event.scale); });
  }
}

void add_places(Bytes& records, const std::set<int>& cpus, const std::vector<int>& threads, const CountSetup& setup) {
  add_count_record(records, RecordType::thread_map, [&](ByteWriter& writer) {
    writer.write<uint64_t>(threads.size());
    for (const int tid : threads) {
      writer.write<int64_t>(tid);
      const std::string name = setup.thread_names.contains(tid) ? setup.thread_names.at(tid) : "";
      writer.write_padded_string(name.substr(0, thread_name_size - 1), thread_name_size);
    }
  });
  add_count_record(records, RecordType::cpu_map, [&](ByteWriter& writer) {
    writer.write<uint16_t>(0);  // A list, not a mask.
    writer.write<uint16_t>(cpus.size());
    for (const int cpu : cpus) writer.write<int16_t>(cpu);
  });
}

void add_settings(Bytes& records, const CountOptions& options, uint32_t interval_ms) {
  const auto* stored = std::ranges::find(stored_aggregations, options.aggregation);
  const std::pair<StatSetting, uint64_t> settings[] = {
      {StatSetting::aggregation, stored == std::end(stored_aggregations) ? 1 : stored - stored_aggregations},
      {StatSetting::interval, interval_ms},
      {StatSetting::scales, options.scales}};
  add_count_record(records, RecordType::stat_config, [&](ByteWriter& writer) {
    writer.write<uint64_t>(std::size(settings));
    for (const auto& [setting, value] : settings) {
      writer.write<StatSetting>(setting);
      writer.write<uint64_t>(value);
    }
  });
}

class CountFileReader {
 public:
  void take(perfdata::Record record) {
    ByteReader reader(record.body());
    switch (record.type()) {
      case RecordType::event_update:
        take_update(reader);
        break;
      case RecordType::thread_map:
        take_threads(reader);
        break;
      case RecordType::stat_config:
        take_settings(reader);
        break;
      case RecordType::stat:
        take_count(reader);
        break;
      case RecordType::stat_round:
        take_round(reader);
        break;
      default:
        break;
    }
    is_damaged_ |= !reader.ok();
  }

  Result<CountFile> finish(const perfdata::Metadata& metadata, Notes& notes) {
    const std::string what = fmt::format("cannot report counts from {}", metadata.path);
    if (metadata.features.byte_order() != ByteOrder::native)
      return fail(what, "it is from a machine of the other byte order");
    if (rounds_.empty())
      return fail(what, "it holds none", "'sonde stat record' writes them; for samples, use 'sonde report'");
    file_.command_line = metadata.features.command_line();
    take_events(metadata);
    take_topology(metadata.features);
    for (auto& [round, counts] : rounds_) {
      round.counted.by_event.resize(metadata.events.size());
      for (const auto& [id, reading] : counts) {
        const uint32_t index = metadata.events.index_of_id(id);
        is_damaged_ |= index == perfdata::EventTable::unknown;
        if (index == perfdata::EventTable::unknown) continue;
        round.counted.by_event[index].push_back(reading);
        file_.setup.is_supported[index] = true;
      }
      file_.rounds.push_back(std::move(round));
    }
    if (is_damaged_) notes.warn({fmt::format("{} is damaged", metadata.path), "some of its counts cannot be read"});
    return std::move(file_);
  }

 private:
  using Counts = std::vector<std::pair<uint64_t, events::Reading>>;

  void take_update(ByteReader& reader) {
    const auto kind = static_cast<EventUpdate>(reader.read<uint64_t>());
    const auto id = reader.read<uint64_t>();
    if (kind == EventUpdate::unit) units_[id] = text_until_nul(reader.rest());
    if (kind == EventUpdate::scale) scales_[id] = std::bit_cast<double>(reader.read<uint64_t>());
  }

  void take_threads(ByteReader& reader) {
    threads_.clear();
    for (auto left = reader.read<uint64_t>(); left > 0 && reader.ok(); --left) {
      threads_.push_back(static_cast<int>(reader.read<int64_t>()));
      file_.setup.thread_names[threads_.back()] = text_until_nul(reader.take(thread_name_size));
    }
  }

  void take_settings(ByteReader& reader) {
    for (auto left = reader.read<uint64_t>(); left > 0 && reader.ok(); --left) {
      const auto setting = static_cast<StatSetting>(reader.read<uint64_t>());
      const auto value = reader.read<uint64_t>();
      if (setting == StatSetting::interval) file_.has_intervals = value != 0;
      if (setting == StatSetting::scales) file_.setup.options.scales = value != 0;
      if (setting == StatSetting::aggregation && value < std::size(stored_aggregations)) {
        file_.setup.options.aggregation = stored_aggregations[value];
      }
    }
  }

  void take_count(ByteReader& reader) {
    const auto id = reader.read<uint64_t>();
    const auto cpu = reader.read<int32_t>();
    const auto thread = reader.read<uint32_t>();
    const events::Reading reading{cpu, thread < threads_.size() ? threads_[thread] : -1, reader.read<uint64_t>(),
                                  reader.read<uint64_t>(), reader.read<uint64_t>()};
    if (reader.ok()) counts_.emplace_back(id, reading);
  }

  void take_round(ByteReader& reader) {
    const bool is_final = reader.read<uint64_t>() != 0;
    const auto time = reader.read<uint64_t>();
    const uint64_t start = is_final ? 0 : std::min(time, last_time_);
    rounds_.emplace_back(CountFile::Round{{.elapsed_ns = time - start}, time, is_final}, std::exchange(counts_, {}));
    last_time_ = time;
  }

  // A generic event has its core type's PMU in its config.
  static uint64_t pmu_type_of(const perfdata::Attr& attr) {
    const bool is_generic = events::is_core_type(attr.type) && attr.type != perfdata::event_type::raw;
    return is_generic ? attr.config >> events::extended_type_shift : attr.type;
  }

  void take_events(const perfdata::Metadata& metadata) {
    std::set<uint64_t> core_pmus;
    for (const perfdata::Event& stored : metadata.events.all()) {
      if (events::is_core_type(stored.attr.type)) core_pmus.insert(pmu_type_of(stored.attr));
    }
    for (const perfdata::Event& stored : metadata.events.all()) {
      events::PlannedEvent event{.attr = stored.attr, .name = stored.name, .position = file_.setup.events.size()};
      event.is_core = core_pmus.contains(pmu_type_of(stored.attr));
      if (event.is_core) event.pmu = std::to_string(pmu_type_of(stored.attr));
      for (const uint64_t id : stored.ids) {
        if (units_.contains(id)) event.unit = units_[id];
        if (scales_.contains(id)) event.scale = scales_[id];
      }
      file_.setup.events.push_back(std::move(event));
    }
    file_.setup.is_supported.resize(metadata.events.size());
  }

  void take_topology(const perfdata::Features& features) {
    file_.machine = features;
    const perfdata::CpuTopology topology = features.cpu_topology();
    for (int cpu = 0; const perfdata::CpuTopology::Cpu& place : topology.places) {
      file_.setup.cpu_places[cpu++] = {std::max(place.socket, 0), std::max(place.die, 0), std::max(place.core, 0)};
    }
    for (const perfdata::NumaNode& node : features.numa_nodes()) {
      for (const int cpu : parse_cpu_list(node.cpus).value_or(std::vector<int>{})) {
        file_.setup.cpu_places[cpu].node = static_cast<int>(node.number);
      }
    }
  }

  CountFile file_;
  std::map<uint64_t, std::string> units_;
  std::map<uint64_t, double> scales_;
  std::vector<int> threads_;
  Counts counts_;
  std::vector<std::pair<CountFile::Round, Counts>> rounds_;
  uint64_t last_time_ = 0;
  bool is_damaged_ = false;
};

}  // namespace

Result<CountWriter> CountWriter::start(const perfdata::OutputFile& file, const CountSetup& setup,
                                       const events::Readings& first, uint32_t interval_ms,
                                       perfdata::Features features) {
  std::set<int> cpus, thread_set;
  std::vector<perfdata::Event> described;
  for (const events::PlannedEvent& event : setup.events) {
    for (const events::Reading& reading : first.by_event[described.size()]) {
      cpus.insert(reading.cpu);
      thread_set.insert(reading.tid);
    }
    // The format has no place for a cgroup but the name.
    const std::string name = event.cgroup.empty() ? event.name : fmt::format("{} {}", event.name, event.cgroup);
    described.push_back({event.attr, name, {stored_id(described.size())}});
    described.back().attr.size = perfdata::smallest_attr_size(event.attr);
  }
  const std::vector<int> threads(thread_set.begin(), thread_set.end());
  constexpr size_t max_threads = (perfdata::max_record_size - 16) / thread_entry_size;
  if (threads.size() > max_threads) {
    return fail(fmt::format("cannot record the counts of {} threads", threads.size()),
                fmt::format("the file format holds {} at most", max_threads), "count by CPU, with -a");
  }
  features.set(perfdata::Feature::stat, {});
  perfdata::Writer writer = SONDE_TRY(perfdata::Writer::start(file, described, std::move(features)));

  Bytes records;
  add_event_units(records, setup.events);
  add_places(records, cpus, threads, setup);
  add_settings(records, setup.options, interval_ms);
  SONDE_TRY(writer.write(records));
  return CountWriter(std::move(writer), threads);
}

Result<> CountWriter::write_round(const events::Readings& counted, uint64_t time_ns, bool is_final) {
  Bytes records;
  for (size_t event = 0; event < counted.by_event.size(); ++event) {
    for (const events::Reading& reading : counted.by_event[event]) {
      add_count_record(records, RecordType::stat, [&](ByteWriter& writer) {
        writer.write<uint64_t>(stored_id(event));
        writer.write<int32_t>(reading.cpu);
        writer.write<uint32_t>(std::ranges::lower_bound(threads_, reading.tid) - threads_.begin());
        for (const uint64_t word : {reading.value, reading.enabled, reading.running}) writer.write<uint64_t>(word);
      });
    }
  }
  add_count_record(records, RecordType::stat_round, [&](ByteWriter& writer) {
    writer.write<uint64_t>(is_final);
    writer.write<uint64_t>(time_ns);
  });
  SONDE_TRY(writer_.write(records));
  return writer_.flush();
}

Result<CountFile> read_count_file(const std::string& path, bool force, Notes& notes) {
  CountFileReader counts;
  const auto observe = [&](perfdata::Record record, uint64_t, const perfdata::Metadata&) { counts.take(record); };
  perfdata::Reader reader = SONDE_TRY(perfdata::Reader::open(path, notes, {.force = force, .observer = observe}));
  SONDE_TRY(reader.skip_to_end());
  return counts.finish(reader.metadata(), notes);
}

}  // namespace sonde::features
