#include "store/guest_search.h"

#include <filesystem>

#include "base/file.h"
#include "base/notes.h"
#include "base/text.h"
#include "image/kallsyms.h"

namespace sonde::store {
namespace {

// Nothing tells where a guest's modules are mapped, so they count as a part of its kernel.
class GuestSymbols : public image::Image {
 public:
  explicit GuestSymbols(std::shared_ptr<const image::Kallsyms> list)
      : list_(std::move(list)), proper_(list_->image({}, 0, {})) {}

  const std::string& path() const override { return list_->path(); }
  const BuildId& build_id() const override { return proper_->build_id(); }
  std::optional<LinkAddress> link_address(FileOffset offset) const override { return LinkAddress{raw(offset)}; }
  const image::Symbol* symbol_at(LinkAddress address) const override { return list_->symbol_at(address); }
  std::span<const image::Symbol> symbols() const override { return proper_->symbols(); }

 private:
  std::shared_ptr<const image::Kallsyms> list_;
  std::shared_ptr<const image::Image> proper_;
};

ImageStore::Found open_guest_kernel(const std::string& kallsyms, const std::shared_ptr<ImageStore>& vmlinux) {
  if (kallsyms.empty()) {
    return fail("a guest's kernel has no names", vmlinux ? "its vmlinux does not tell where it was loaded" : "",
                "copy /proc/kallsyms as root in the guest, and give it with --guestkallsyms");
  }
  auto list = SONDE_TRY(image::Kallsyms::parse(SONDE_TRY(read_file(kallsyms)), kallsyms));
  if (!vmlinux) return std::make_shared<GuestSymbols>(std::move(list));
  const std::optional<LinkAddress> start = list->address_of("_stext");
  if (!start) return fail("cannot place the guest's vmlinux", kallsyms + " has no _stext");
  return vmlinux->open_kernel(
      {.release = "guest", .anchor_symbol = "_stext", .anchor_address = RuntimeAddress{raw(*start)}});
}

}  // namespace

std::vector<GuestKernel> list_guest_kernels(const SearchOptions& options, Notes& notes) {
  std::shared_ptr<ImageStore> vmlinux;
  if (!options.guest_vmlinux.empty())
    vmlinux = std::make_shared<ImageStore>(SearchOptions{.vmlinux = options.guest_vmlinux}, notes);
  std::vector<GuestKernel> guests = {{0, std::bind_front(open_guest_kernel, options.guest_kallsyms, vmlinux)}};
  if (options.guest_mount.empty()) return guests;
  std::error_code error;
  for (std::filesystem::directory_iterator at(options.guest_mount, error), end; !error && at != end;
       at.increment(error)) {
    const uint64_t pid = parse_unsigned(at->path().filename().native()).value_or(0);
    if (pid == 0 || pid > INT32_MAX) continue;
    guests.push_back({static_cast<int32_t>(pid),
                      std::bind_front(open_guest_kernel, (at->path() / "proc/kallsyms").string(), nullptr)});
  }
  if (guests.size() == 1) {
    notes.warn({"--guestmount names no guest", options.guest_mount + " has no directory that is named by a process id",
                "mount each guest's root on a directory with the id of its QEMU"});
  }
  return guests;
}

}  // namespace sonde::store
