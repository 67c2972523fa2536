// The kernels of KVM's guests. A recording says nothing of them, so their symbols come from the command line.
#pragma once
#include "store/image_store.h"

namespace sonde::store {

struct GuestKernel {
  int32_t pid = 0;  // Of its virtual machine's process, or 0 for any.
  std::function<ImageStore::Found()> open;
};

// One for each folder of --guestmount, and one for all other guests.
std::vector<GuestKernel> list_guest_kernels(const SearchOptions& options, Notes& notes);

}  // namespace sonde::store
