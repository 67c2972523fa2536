// Puts source lines and the marks of inlined calls before the instructions that they belong to.
#pragma once
#include <set>

#include "profile/annotation/listing.h"

namespace sonde::profile {

class SourceWeaver {
 public:
  SourceWeaver(const ListingSources& sources, Listing& listing);

  // Appends the instruction to the listing, with its place in the source, after whatever must come before it.
  void add(ListingLine instruction, LinkAddress address);

 private:
  using Frames = std::span<const image::SourceFrame>;  // The real function first.

  void add_marks(Frames frames);
  void add_source(const image::SourceFrame& place, LinkAddress address, uint32_t depth);
  uint32_t first_line_to_show(const image::SourceFrame& place) const;
  const store::SourceFile* find_file(std::string_view path);
  std::string name_of(const image::SourceFrame& frame) const;

  const ListingSources& sources_;
  Listing& listing_;
  const image::Image& image_;
  std::vector<image::SourceFrame> previous_;
  std::map<std::string_view, const store::SourceFile*> files_;
  std::set<std::pair<std::string_view, uint32_t>> shown_;
};

}  // namespace sonde::profile
