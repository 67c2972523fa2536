// For `inject --aslr`: gives every mapping a made-up place, so that a recording tells nothing of where code and data
// lay. A record or a field is kept only if it is known to hold no address.
#pragma once
#include <map>

#include "resolve/resolver.h"

namespace sonde::command {

class AddressHider {
 public:
  // The machine must have applied each record before it is hidden.
  static Result<std::unique_ptr<AddressHider>> make(const perfdata::EventTable& events,
                                                    const resolve::Machine& machine);

  const perfdata::EventTable& events() const { return hidden_; }
  Result<Bytes> hide(ByteSpan records);
  uint64_t dropped_samples() const { return dropped_samples_; }  // Those with physical addresses.

 private:
  AddressHider(const perfdata::EventTable& events, const resolve::Machine& machine);
  void hide_sample(perfdata::Record record, uint32_t event, Bytes& out);
  Result<> hide_side_band(perfdata::Record record, const perfdata::SampleLayout& layout, Bytes& out);
  Result<uint64_t> place(uint64_t start, uint64_t length, bool is_kernel);
  uint64_t moved(uint64_t address) const;  // 0 if nothing is mapped there.

  perfdata::EventTable original_, hidden_;
  const resolve::Machine& machine_;
  resolve::FrameTable frames_{false};
  resolve::Resolver resolver_{machine_, frames_};
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> places_;  // By the start and the end of a mapping.
  uint64_t next_user_ = 0x1000'0000'0000, next_kernel_ = 0xffff'9000'0000'0000;
  uint64_t dropped_samples_ = 0;
};

}  // namespace sonde::command
