// For tests that build real binaries and ask the store about them.
#pragma once
#include <gmock/gmock.h>

#include "store/image_store.h"
#include "support/sandbox.h"

namespace sonde::testing {

class ImageFixture : public ::testing::Test {
 protected:
  using ImagePtr = std::shared_ptr<const image::Image>;

  store::ImageStore::Found try_open(const std::string& path, const BuildId& id = {});
  // A file in the sandbox. Throws, which fails the test, if it cannot be opened.
  ImagePtr open(std::string_view name);
  BuildId build_id_of(std::string_view name) const;

  // By nm, from a file that still has its symbols.
  LinkAddress address_in(std::string_view file, std::string_view symbol) const;
  static std::string name_at(const image::Image& image, LinkAddress address);  // Empty if it has none.

  const std::string& said() const { return messages.text(); }

  Sandbox sandbox;
  Output messages;
  Notes notes{messages};
  store::SearchOptions search{.buildid_dir = sandbox.path(".debug")};
};

}  // namespace sonde::testing
