#include "support/image_fixture.h"

#include <fmt/format.h>

#include "base/text.h"
#include "image/elf/elf_file.h"

namespace sonde::testing {

store::ImageStore::Found ImageFixture::try_open(const std::string& path, const BuildId& id) {
  return store::ImageStore(search, notes).open_file({path, id});
}

ImageFixture::ImagePtr ImageFixture::open(std::string_view name) {
  const auto found = try_open(sandbox.path(name));
  if (!found) throw std::runtime_error(found.error().summary());
  return *found;
}

BuildId ImageFixture::build_id_of(std::string_view name) const {
  return image::ElfFile::open(sandbox.path(name)).value()->build_id();
}

LinkAddress ImageFixture::address_in(std::string_view file, std::string_view symbol) const {
  const std::string hex = sandbox.must(fmt::format("nm {} | awk '$3 == \"{}\" {{ print $1 }}'", file, symbol));
  return LinkAddress{parse_hex(trim(hex)).value()};
}

std::string ImageFixture::name_at(const image::Image& image, LinkAddress address) {
  const image::Symbol* symbol = image.symbol_at(address);
  return symbol ? std::string(symbol->name) : "";
}

}  // namespace sonde::testing
