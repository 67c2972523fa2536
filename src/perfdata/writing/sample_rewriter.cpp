#include "perfdata/writing/sample_rewriter.h"

#include "base/byte_writer.h"

namespace sonde::perfdata {

void SampleRewriter::add_sample(Record record, uint32_t event, Bytes& out) {
  Bytes copy(record.bytes().begin(), record.bytes().end());
  Sample sample;
  if (!events_.layout(event).decode(Record(copy.data()), sample)) return ByteWriter(out).append(copy);
  if (sample.counters.size() > 0) subtract_totals(sample, event, copy);

  const size_t depth = sample.callchain.size();
  if (depth < 2 || sample.callchain[depth - 2] != chain_marker::user_deferred) return ByteWriter(out).append(copy);
  const ChainKey key{sample.tid, sample.callchain[depth - 1]};
  Waiting waiting{sample.time, event, std::move(copy)};
  for (const auto& chains : chains_) {
    if (const auto found = chains.find(key); found != chains.end()) return join(waiting, found->second, out);
  }
  waiting_.emplace(key, std::move(waiting));
}

bool SampleRewriter::add_without_stack_copy(Record record, uint32_t event, Bytes& out) const {
  Sample sample;
  if (!events_.layout(event).decode(record, sample) || !sample.user_stack.data()) return false;
  // The copy lies between two words, its room and its size. No room is a lone word of 0.
  constexpr size_t word = sizeof(uint64_t);
  const size_t copy_at = sample.user_stack.data() - record.bytes().data();
  const ByteSpan head = record.bytes().first(copy_at - word);
  const ByteSpan tail = record.bytes().subspan(copy_at + load<uint64_t>(head.data() + head.size()) + word);
  const size_t start = out.size(), size = head.size() + word + tail.size();
  out.resize(start + size);
  std::ranges::copy(head, out.begin() + start);
  std::ranges::copy(tail, out.end() - tail.size());
  ByteWriter(out).patch<uint16_t>(start + offsetof(RecordHeader, size), size);
  return true;
}

// Each counter writes to one ring, so its values come in order. An inherited one counts each thread apart.
void SampleRewriter::subtract_totals(const Sample& sample, uint32_t event, Bytes& record) {
  const Attr& attr = events_[event].attr;
  std::byte* const counters = record.data() + (sample.counters.bytes().data() - record.data());
  for (size_t i = 0; i < sample.counters.size(); ++i) {
    const Counter counter = sample.counters[i];
    const uint64_t id = attr.read_format & read_field::id ? counter.id : sample.id << 16 | i;
    const uint64_t last = std::exchange(totals_[{id, attr.inherit ? sample.tid : no_task}], counter.value);
    // A total that went down belongs to a new thread with an old thread's id.
    store_at(counters + sample.counters.value_offset(i), counter.value - (counter.value >= last ? last : 0));
  }
}

void SampleRewriter::add_chain(const Origin& origin, const DeferredChainRecord& chain, Bytes& out) {
  const ChainKey key{origin.tid, chain.cookie};
  Chain& kept = chains_[0][key] = {origin.time, std::vector<uint64_t>(chain.callchain.size())};
  for (size_t i = 0; i < kept.addresses.size(); ++i) kept.addresses[i] = chain.callchain[i];
  const auto [first, last] = waiting_.equal_range(key);
  for (auto it = first; it != last; ++it) join(it->second, kept, out);
  waiting_.erase(first, last);
}

void SampleRewriter::join(const Waiting& waiting, const Chain& user_chain, Bytes& out) const {
  const SampleLayout& layout = events_.layout(waiting.event);
  Sample sample;
  layout.decode(Record(waiting.record.data()), sample);
  std::vector<uint64_t> chain(sample.callchain.size() - 2);
  for (size_t i = 0; i < chain.size(); ++i) chain[i] = sample.callchain[i];
  const size_t room = std::max<size_t>((max_record_size - waiting.record.size()) / 8, 1) - 1;
  if (const auto user = std::span(user_chain.addresses).first(std::min(room, user_chain.addresses.size()));
      !user.empty()) {
    chain.push_back(chain_marker::user);
    chain.insert(chain.end(), user.begin(), user.end());
    chain.insert(chain.end(), {chain_marker::user_deferred, user_chain.time});
  }
  sample.callchain = Packed(chain);
  if (!layout.encode(sample, out)) ByteWriter(out).append(waiting.record);
}

void SampleRewriter::finish(Bytes& out) {
  for (const auto& [key, waiting] : std::exchange(waiting_, {})) join(waiting, {}, out);
}

void SampleRewriter::end_round() {
  chains_[1].swap(chains_[0]);
  chains_[0].clear();
}

std::optional<uint64_t> SampleRewriter::oldest_waiting() const {
  std::optional<uint64_t> oldest;
  for (const auto& [key, waiting] : waiting_) oldest = std::min(waiting.time, oldest.value_or(UINT64_MAX));
  return oldest;
}

}  // namespace sonde::perfdata
