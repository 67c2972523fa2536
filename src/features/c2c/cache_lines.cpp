#include "features/c2c/cache_lines.h"

#include <sys/mman.h>

#include <map>

#include "profile/keys/code_aspects.h"

namespace sonde::features {
namespace {

using ContentionMeasure = ContentionQuery::Measure;
using LineUse = std::pair<const LineCounts::Use, LineCounts::Amount>;

uint64_t contended_loads(const AccessCounts& counts, ContentionMeasure measure) {
  using enum AccessCount;
  if (measure == ContentionMeasure::peer) return counts[local_peer] + counts[remote_peer];
  return (measure == ContentionMeasure::remote ? 0 : counts[local_modified]) +
         (measure == ContentionMeasure::local ? 0 : counts[remote_modified]);
}

AccessCounts counts_of_use(const LineUse& use) {
  AccessCounts counts;
  counts.add(use.first.data_src, use.first.address, use.second.weight, use.second.samples);
  return counts;
}

ContendedLine::Sharing sharing_of_line(std::span<const LineUse* const> uses, uint64_t line_size) {
  std::map<uint64_t, std::set<int32_t>> threads_at;
  std::set<uint64_t> written;
  std::set<int32_t> threads;
  for (const LineUse* use : uses) {
    const uint64_t offset = use->first.address % line_size;
    const AccessCounts counts = counts_of_use(*use);
    threads_at[offset].insert(use->first.tid);
    threads.insert(use->first.tid);
    // An atomic update is sampled as a locked load.
    if (counts[AccessCount::stores] > 0 || counts[AccessCount::locked] > 0) written.insert(offset);
  }
  if (written.empty() || threads.size() < 2) return ContendedLine::Sharing::unknown;
  const bool shares_offset =
      std::ranges::any_of(written, [&](uint64_t offset) { return threads_at[offset].size() > 1; });
  return shares_offset ? ContendedLine::Sharing::true_shared : ContendedLine::Sharing::false_shared;
}

class LineDescriber {
 public:
  LineDescriber(const ContentionQuery& query, ContentionMeasure measure, resolve::FrameTable& frames)
      : query_(query), measure_(measure), frames_(frames) {}

  ContendedLine describe(std::span<const LineUse* const> uses) const {
    const LineUse* lowest = *std::ranges::min_element(
        uses, {}, [](const LineUse* use) { return std::pair(use->first.address, use->first.pid); });
    ContendedLine line{.address = lowest->first.address / query_.line_size * query_.line_size,
                       .data = data_name(lowest->second.data),
                       .sharing = sharing_of_line(uses, query_.line_size)};
    std::map<std::tuple<uint64_t, std::string, std::string, int32_t, int32_t>, LineUser> users;
    for (const LineUse* each : uses) {
      const LineCounts::Use& use = each->first;
      const LineUser named = name_user(use);
      LineUser& user = users
                           .try_emplace({named.offset, named.object, named.symbol, query_.by_process ? use.pid : 0,
                                         query_.by_thread ? use.tid : 0},
                                        named)
                           .first->second;
      user.pids.insert(use.pid);
      user.tids.insert(use.tid);
      if (use.cpu != perfdata::no_cpu) user.cpus.insert(static_cast<int>(use.cpu & INT32_MAX));
      user.counts += counts_of_use(*each);
      if (use.stack) user.samples_by_callers[name_callers(*use.stack)] += each->second.samples;
    }
    for (auto& [key, user] : users) {
      user.contended = contended_loads(user.counts, measure_);
      line.counts += user.counts;
      line.contended += user.contended;
      line.users.push_back(std::move(user));
    }
    return line;
  }

 private:
  LineUser name_user(const LineCounts::Use& use) const {
    LineUser user{.offset = use.address % query_.line_size};
    if (!query_.by_code) return user;
    const profile::CodeSite place = profile::place_of(use.code, frames_, true, query_.source_lines);
    symbol_.describe(place).append_to(user.symbol);
    user.object = object_.describe(place).text;
    if (!place.site.file.empty()) user.source = source_.describe(place).text;
    return user;
  }

  std::string name_callers(std::span<const resolve::FrameId> stack) const {
    std::string text;
    for (const resolve::FrameId frame : stack.subspan(1)) {
      const resolve::Function* function = frames_.function(frame);
      text.append(" <- ").append(function ? function->name() : "[unknown]");
    }
    return text;
  }

  std::string data_name(const resolve::FrameKey& data) const {
    const profile::CodeSite place = profile::place_of(frames_.intern(data), frames_, true, false);
    const profile::Cell symbol = symbol_.describe(place);
    return symbol.is_unnamed ? object_.describe(place).text : symbol.text;
  }

  const ContentionQuery& query_;
  ContentionMeasure measure_;
  resolve::FrameTable& frames_;
  profile::CodeAspect symbol_ = profile::symbol_offset_aspect({}), object_ = profile::dso_aspect({}),
                      source_ = profile::source_line_aspect({});
};

}  // namespace

void LineCounts::add(resolve::Records records, resolve::Worker& worker) {
  for (const perfdata::OrderedRecord& record : records) {
    bool is_first = true;  // A sample that reads a group's counters is still one access.
    worker.decoder.for_each_sample(record, [&](uint32_t, const perfdata::Sample& sample) {
      if (!std::exchange(is_first, false) || !events_[record.event].attr.samples(perfdata::sample_field::data_src))
        return;
      add_sample(sample, events_[record.event].attr, record.order, worker.resolver);
    });
  }
}

void LineCounts::add_sample(const perfdata::Sample& sample, const perfdata::Attr& attr, resolve::Moment moment,
                            resolve::Resolver& resolver) {
  totals_.add(sample.data_src, sample.addr, sample.weight);
  if (sample.addr == 0) return;
  resolver.enter(sample.pid, sample.tid, moment);
  const RuntimeAddress address{sample.addr};
  const bool is_kernel = sample.addr >> 63;
  const perfdata::CpuMode mode = is_kernel ? perfdata::CpuMode::kernel : perfdata::CpuMode::user;
  const resolve::Mapping* mapping = resolver.mapping_at(address, mode);
  const bool is_shared = mapping && mapping->flags & MAP_SHARED && mapping->inode != 0;
  const LineId line =
      is_shared ? LineId{perfdata::no_task, mapping->inode, raw(mapping->file_offset(address)) / query_.line_size}
                : LineId{is_kernel ? perfdata::no_task : sample.pid, 0, sample.addr / query_.line_size};
  const auto stack = query_.callers ? resolver.stack(sample, attr).frames : std::span<const resolve::FrameId>();
  const auto* kept = stack.size() > 1 ? &*stacks_.emplace(stack.begin(), stack.end()).first : nullptr;
  Amount& amount = uses_[{line, sample.addr, sample.data_src, resolver.sampled_frame(sample), sample.pid, sample.tid,
                          sample.cpu, kept}];
  ++amount.samples;
  amount.weight += sample.weight;
  amount.data = {mapping ? mapping->dso : nullptr, mapping ? mapping->file_offset(address) : FileOffset{sample.addr},
                 mode};
}

Contention LineCounts::finish(std::span<const LineCounts> histograms, resolve::FrameTable& frames) {
  const ContentionQuery& query = histograms.front().query_;
  Contention result;
  for (const LineCounts& counts : histograms) result.totals += counts.totals_;
  const bool has_only_peers = contended_loads(result.totals, ContentionMeasure::modified) == 0 &&
                              contended_loads(result.totals, ContentionMeasure::peer) > 0;
  result.measure = query.measure.value_or(has_only_peers ? ContentionMeasure::peer : ContentionMeasure::modified);
  result.contended = contended_loads(result.totals, result.measure);

  std::map<LineId, uint64_t> contended;
  for (const LineCounts& counts : histograms) {
    for (const LineUse& use : counts.uses_) {
      if (const uint64_t loads = contended_loads(counts_of_use(use), result.measure))
        contended[use.first.line] += loads;
    }
  }
  result.contended_lines = contended.size();
  std::erase_if(contended, [&](const auto& line) {
    return static_cast<double>(line.second) < query.min_share * static_cast<double>(result.contended);
  });

  std::map<LineId, std::vector<const LineUse*>> uses_by_line;
  for (const LineCounts& counts : histograms) {
    for (const LineUse& use : counts.uses_) {
      if (contended.contains(use.first.line)) uses_by_line[use.first.line].push_back(&use);
    }
  }
  const LineDescriber describer(query, result.measure, frames);
  for (const auto& [line, uses] : uses_by_line) result.lines.push_back(describer.describe(uses));
  std::ranges::stable_sort(result.lines, std::greater(), &ContendedLine::contended);
  return result;
}

}  // namespace sonde::features
