// An image that has names but no instructions, joined to one that has them and is looked for only when they are wanted.
#pragma once
#include <functional>

#include "store/image_store.h"

namespace sonde::store {

// Both images must take the same offsets, and give an offset plus a constant as its link address.
std::shared_ptr<const image::Image> with_borrowed_code(std::shared_ptr<const image::Image> names,
                                                       std::function<ImageStore::Found()> find_code);

}  // namespace sonde::store
