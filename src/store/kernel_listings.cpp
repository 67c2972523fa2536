#include "store/kernel_listings.h"

#include <sys/stat.h>

#include <thread>

#include <fmt/format.h>

#include "base/file_identity.h"
#include "base/lines.h"

namespace sonde::store {
namespace {

constexpr const char* live_listing_path = "/proc/kallsyms";

// The first lines have zeros for a reader who may not see addresses, who so never finds what another one kept.
std::string live_listing_version(kernel::Kernel& running) {
  const auto boot = running.read_file("/proc/sys/kernel/random/boot_id");
  const auto first_lines = running.read_start_of(live_listing_path);
  if (!boot || !first_lines) return {};
  std::string version = *boot + *first_lines;
  const std::string modules = running.read_file("/proc/modules").value_or("");
  for (LineReader lines(modules); auto line = lines.next();) {
    const std::string_view name = take_word(*line);
    for (int skipped = 0; skipped < 3; ++skipped) take_word(*line);  // Size, users and dependants.
    const auto build = running.read_file(fmt::format("/sys/module/{}/notes/.note.gnu.build-id", name));
    if (!build) return {};
    version.append(name).append(*line).append(*build);
  }
  return version;
}

// Those who wait for the list need not wait for the disk too. The last of them to let go of it does.
std::shared_ptr<const image::Kallsyms> keep_meanwhile(const std::shared_ptr<const image::Kallsyms>& list,
                                                      std::shared_ptr<const Index> index) {
  const auto keeper = std::make_shared<std::jthread>([list, index = std::move(index)] { list->pack(*index); });
  return {list.get(), [list, keeper](const image::Kallsyms*) { keeper->join(); }};
}

KernelListing indexed_listing(const std::string& path, const IndexCache* indexes,
                              const std::function<std::string()>& version_now,
                              const std::function<Result<>(const TakePiece&)>& read) {
  const std::string version = indexes ? version_now() : "";
  const std::shared_ptr<const Index> index = version.empty() ? nullptr : indexes->open("kallsyms " + version);
  if (auto kept = index ? image::Kallsyms::unpack(index, path) : nullptr) return kept;
  auto list = SONDE_TRY(image::Kallsyms::parse(read, path));
  return index && version_now() == version ? keep_meanwhile(list, index) : list;
}

}  // namespace

KernelListing read_listing_file(const std::string& path, const IndexCache& indexes) {
  constexpr off_t worth_keeping = 256 << 10;
  const UniqueFd file = SONDE_TRY(open_regular_file(path));
  const auto version = [&] {
    struct stat status{};
    return ::fstat(file.get(), &status) == 0 && status.st_size >= worth_keeping ? file_version(status) : "";
  };
  return indexed_listing(path, &indexes, version, [&](const TakePiece& take) -> Result<> {
    if (const auto done = read_in_pieces(file.get(), take); !done)
      return fail_errno("cannot read " + path, done.error());
    return {};
  });
}

KernelListing read_live_listing(kernel::Kernel& running, const IndexCache* indexes) {
  const auto read = [&](const TakePiece& take) -> Result<> {
    const auto done = running.read_in_pieces(live_listing_path, take);
    if (done) return {};
    return fail_errno(fmt::format("cannot read {}", live_listing_path), done.error(), kernel_symbols_remedy);
  };
  return indexed_listing(live_listing_path, indexes, [&] { return live_listing_version(running); }, read);
}

}  // namespace sonde::store
