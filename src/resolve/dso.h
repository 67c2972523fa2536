// Something that code was mapped from, under the name that the recording gives it. Its image opens on first use.
#pragma once
#include <functional>
#include <memory>
#include <string>

#include "base/lazy.h"
#include "base/result.h"
#include "image/image.h"

namespace sonde::store {
struct RecordedRuntime;
}

namespace sonde::resolve {

class Dso {
 public:
  enum class Kind {
    file,       // Also the vDSO.
    generated,  // Executable memory without a file. Its offsets are addresses, or places in a jitdump.
    data,       // Other memory without a file. Its offsets are addresses.
    script,     // The functions of one language's scripts. See image/script/script_image.h.
    kernel,     // Its offsets are addresses.
    kernel_module,
    kernel_symbol,  // One function that a KSYMBOL record announced, such as a BPF program.
  };
  struct Identity {
    Kind kind = Kind::file;
    std::string path;        // What `script` shows.
    std::string short_name;  // What `report` shows.
    BuildId build_id;
    int32_t pid = 0;      // Of generated code, or of the first process to map a file.
    uint64_t size = 0;    // Of a kernel symbol.
    BuildId fingerprint;  // Of a file, as are the next two. See perfdata::FileNote.
    uint64_t inode = 0;
    bool is_foreign = false;
    FileOffset embedded_at{};                               // Of a library that was loaded from inside that file.
    std::shared_ptr<const store::RecordedRuntime> runtime;  // Of generated code. Later records add to it.
  };
  using Opened = Result<std::shared_ptr<const image::Image>>;

  // Without `open`, it has no image, and that is no fault.
  Dso(Identity identity, std::function<Opened()> open) : identity_(std::move(identity)), open_(std::move(open)) {}

  const Identity& identity() const { return identity_; }
  Kind kind() const { return identity_.kind; }
  const std::string& path() const { return identity_.path; }
  const std::string& short_name() const { return identity_.short_name; }
  bool in_kernel() const { return kind() >= Kind::kernel; }

  // Null if there is none.
  const image::Image* image() const { return opened() ? opened()->get() : nullptr; }
  // Why there is no image. Null if there is one, or none was to be expected.
  const Error* problem() const { return opened() ? nullptr : &opened().error(); }
  bool has_failed() const { return opened_.if_made() && problem(); }  // Opens nothing.

 private:
  const Opened& opened() const {
    return opened_.get([&] { return open_ ? open_() : Opened(nullptr); });
  }

  Identity identity_;
  std::function<Opened()> open_;
  Lazy<Opened> opened_;
};

}  // namespace sonde::resolve
