#include "resolve/address_space.h"

#include <algorithm>

#include "image/range_map.h"

namespace sonde::resolve {

AddressSpace::AddressSpace(uint32_t version, const AddressSpace* parent, Moment forked)
    : parent_(parent), changes_{{{}, version, parent ? parent->change_at(forked)->top : nullptr}} {}

void AddressSpace::add(const Mapping& mapping, Moment born, uint32_t version) {
  if (mapping.start >= mapping.end) return;
  born = std::max(born, changes_.back().moment);  // A record that broke the order of rounds.
  layers_.push_back(std::make_unique<Layer>(mapping, changes_.back().top));
  changes_.push_back({born, version, layers_.back().get()});
}

const AddressSpace::Change* AddressSpace::change_at(Moment moment) const {
  if (changes_.back().moment <= moment) return &changes_.back();
  return &*std::prev(std::ranges::upper_bound(changes_, moment, {}, &Change::moment));
}

const Mapping* AddressSpace::find(RuntimeAddress address, Moment moment) const {
  const Layer* top = change_at(moment)->top;
  const auto* layer = top ? static_cast<const Layer*>(top->find(address)) : nullptr;
  return layer && layer->mapping.dso ? &layer->mapping : nullptr;
}

AddressSpace::Version AddressSpace::version_at(Moment moment) const {
  const Change* change = change_at(moment);
  return {change->version, change->moment, change == &changes_.back() ? end_of_time : change[1].moment};
}

void AddressSpace::list_dsos(absl::flat_hash_set<const Dso*>& dsos) const {
  for (const auto& layer : layers_) dsos.insert(layer->mapping.dso);
}

std::vector<Mapping> AddressSpace::last_mappings() const {
  const Layer* top = changes_.back().top;
  std::vector<const Mapping*> history(top ? top->number() + 1 : 0);
  std::vector<image::NumberedRange> ranges;
  for (const Layer* layer = top; layer; layer = static_cast<const Layer*>(layer->previous())) {
    history[layer->number()] = &layer->mapping;
    ranges.push_back({LinkAddress{raw(layer->mapping.start)}, LinkAddress{raw(layer->mapping.end)},
                      static_cast<uint32_t>(layer->number())});
  }

  std::vector<Mapping> mappings;
  for (const image::NumberedRange& piece : image::RangeMap(std::move(ranges)).pieces()) {
    Mapping mapping = *history[piece.number];
    mapping.start_offset = mapping.file_offset(RuntimeAddress{raw(piece.start)});
    mapping.start = RuntimeAddress{raw(piece.start)};
    mapping.end = RuntimeAddress{raw(piece.end)};
    if (mapping.dso) mappings.push_back(mapping);
  }
  return mappings;
}

}  // namespace sonde::resolve
