#include "features/stat/smi_freeze.h"

#include <fcntl.h>

#include "base/text.h"

namespace sonde::features {

SmiFreeze::~SmiFreeze() {
  if (changed_) (void)write_fully_at(changed_.get(), as_bytes("0"), 0);
}

Result<> SmiFreeze::start(kernel::Kernel& kernel) {
  const std::string what = "cannot measure the cost of SMIs", path = "/sys/bus/event_source/devices/cpu/freeze_on_smi";
  const auto setting = kernel.read_file(path);
  if (!setting) return fail(what, "there is no " + path, "it takes an Intel CPU, outside a virtual machine");
  if (trim(*setting) == "1") return {};
  UniqueFd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) return fail_errno(what, errno, "run as root, or have root write 1 to " + path);
  if (const auto written = write_fully(file.get(), as_bytes("1")); !written) return fail_errno(what, written.error());
  changed_ = std::move(file);
  return {};
}

}  // namespace sonde::features
