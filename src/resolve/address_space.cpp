#include "resolve/address_space.h"

#include <algorithm>

namespace sonde::resolve {

void AddressSpace::split_at(RuntimeAddress address) {
  const auto found = surface_.upper_bound(address);
  if (found == surface_.end() || found->second.start >= address) return;
  surface_.emplace_hint(found, address,
                        Piece{std::exchange(found->second.start, address), address, found->second.layer});
}

void AddressSpace::add(const Mapping& mapping, Moment born, uint32_t version) {
  if (mapping.start >= mapping.end) return;
  born = std::max(born, changes_.back().first);  // A record that broke the order of rounds.
  changes_.emplace_back(born, version);

  if (const auto same = surface_.find(mapping.end); same != surface_.end() && same->second.start == mapping.start) {
    std::vector<Generation>& generations = same->second.layer->generations;
    if (generations.back().mapping.start == mapping.start && generations.back().mapping.end == mapping.end) {
      generations.push_back({born, mapping});
      return;
    }
  }
  split_at(mapping.start);
  split_at(mapping.end);
  Layer& layer = *layers_.emplace_back(new Layer{{{born, mapping}}});
  const auto first = surface_.upper_bound(mapping.start), last = surface_.upper_bound(mapping.end);
  for (auto covered = first; covered != last; ++covered) layer.beneath.push_back(covered->second);
  surface_.emplace_hint(surface_.erase(first, last), mapping.end, Piece{mapping.start, mapping.end, &layer});
}

const Mapping* AddressSpace::find_own(RuntimeAddress address, Moment moment) const {
  const auto top = surface_.upper_bound(address);
  const Piece* piece = top == surface_.end() ? nullptr : &top->second;
  while (piece && piece->start <= address) {
    const Layer& layer = *piece->layer;
    const auto unborn = std::ranges::upper_bound(layer.generations, moment, {}, &Generation::born);
    if (unborn != layer.generations.begin()) return &std::prev(unborn)->mapping;
    const auto below = std::ranges::upper_bound(layer.beneath, address, {}, &Piece::end);
    piece = below == layer.beneath.end() ? nullptr : &*below;
  }
  return nullptr;
}

const Mapping* AddressSpace::find(RuntimeAddress address, Moment moment) const {
  for (const AddressSpace* space = this; space; space = space->parent_) {
    if (const Mapping* mapping = space->find_own(address, moment)) return mapping->dso ? mapping : nullptr;
    moment = space->forked_;
  }
  return nullptr;
}

AddressSpace::Version AddressSpace::version_at(Moment moment) const {
  const auto next = std::ranges::upper_bound(changes_, moment, {}, &std::pair<Moment, uint32_t>::first);
  return {std::prev(next)->second, std::prev(next)->first, next == changes_.end() ? end_of_time : next->first};
}

void AddressSpace::list_dsos(absl::flat_hash_set<const Dso*>& dsos) const {
  for (const auto& layer : layers_) {
    for (const Generation& generation : layer->generations) dsos.insert(generation.mapping.dso);
  }
}

std::vector<Mapping> AddressSpace::last_mappings() const {
  std::vector<Generation> history;
  Moment until = end_of_time;
  for (const AddressSpace* space = this; space; until = space->forked_, space = space->parent_) {
    for (const auto& layer : space->layers_) {
      std::ranges::copy_if(layer->generations, std::back_inserter(history),
                           [&](const Generation& generation) { return generation.born <= until; });
    }
  }
  std::ranges::stable_sort(history, {}, &Generation::born);
  AddressSpace flat(0, nullptr, {});
  for (const Generation& generation : history) flat.add(generation.mapping, generation.born, 0);

  std::vector<Mapping> mappings;
  for (const auto& [end, piece] : flat.surface_) {
    Mapping mapping = piece.layer->generations.back().mapping;
    mapping.start_offset = mapping.file_offset(piece.start);
    mapping.start = piece.start;
    mapping.end = end;
    if (mapping.dso) mappings.push_back(mapping);
  }
  return mappings;
}

}  // namespace sonde::resolve
