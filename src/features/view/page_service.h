// Answers the page's requests. sources/server_source.js makes them.
#pragma once
#include <chrono>
#include <mutex>

#include "command/viewing/annotate_options.h"
#include "features/view/http_server.h"
#include "features/view/viewed_profile.h"

namespace sonde::features {

class PageFields;

// Safe across threads.
class PageService {
 public:
  using Read = std::function<Result<std::shared_ptr<ViewedProfile>>()>;

  PageService(const command::StackSource& source, const command::ListingOptions& listing, Notes& notes);

  // For a recording that grows. It is read anew when the page asks, but only for a small part of the time.
  void follow(Read read);
  void show(std::shared_ptr<ViewedProfile> profile);  // And follow no longer.

  HttpResponse answer(const HttpRequest& request);

 private:
  using Clock = std::chrono::steady_clock;

  Result<> add_profile(JsonWriter& json, const PageFields& fields);
  Result<> add_weights(JsonWriter& json, const PageFields& fields);
  Result<> add_tracks(JsonWriter& json, const PageFields& fields);
  Result<> add_code(JsonWriter& json, const PageFields& fields);

  const command::StackSource& source_;
  image::Syntax syntax_;
  store::SourceFiles files_;
  std::mutex mutex_;
  std::shared_ptr<ViewedProfile> profile_;
  uint64_t version_ = 0;  // Of the profile, whose numbers of rows, threads and frames requests use.
  Read read_;
  Clock::time_point next_read_;
};

}  // namespace sonde::features
