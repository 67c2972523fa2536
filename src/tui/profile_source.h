// Where the browser gets its profiles: a recording that has been read, or a live stream.
#pragma once
#include <chrono>

#include "profile/annotation/listing.h"
#include "profile/tables/snapshot.h"

namespace sonde::tui {

// The first screen does not wait for a whole interval.
constexpr std::chrono::milliseconds first_interval{400};

class LiveControls {
 public:
  virtual ~LiveControls() = default;

  // The samples since the last call become the latest interval. Called on the thread that then calls `arrange`.
  virtual Result<> end_interval() = 0;

  // These never wait, and may be called at any time.
  virtual std::chrono::milliseconds interval() const = 0;
  virtual void set_frozen(bool frozen) = 0;  // Samples are passed over meanwhile.
  virtual bool decays() const = 0;           // Otherwise each interval stands alone.
  virtual void set_decays(bool decays) = 0;
  virtual bool has_ended() const = 0;
};

class ProfileSource {
 public:
  virtual ~ProfileSource() = default;

  // May be slow. One call at a time, on any thread.
  virtual Result<profile::Snapshot> arrange(const profile::Arrangement& arrangement) = 0;
  // The keys that `arrange` takes, beside those that are about code.
  virtual std::vector<std::string> counted_keys() const = 0;
  // As slow, and on the same terms, as `arrange`.
  virtual Result<profile::Listing> list(const profile::CodeStart& code) = 0;
  // Says that the Dso must last, even once nothing runs or counts in it. Never waits.
  virtual void keep(const resolve::Dso&) {}
  virtual LiveControls* live() { return nullptr; }
};

}  // namespace sonde::tui
