// Places in code, apart from any process: a thousand runs of one compiler share their frames.
#pragma once
#include <atomic>

#include "base/tables/id_table.h"
#include "perfdata/record.h"
#include "resolve/dso.h"

namespace sonde::resolve {

// Handed out from 0 up, in any order, so they index tables but never break a tie.
enum class FrameId : uint32_t {};

struct FrameKey {
  const Dso* dso = nullptr;  // Null for an address in no mapping.
  FileOffset offset{};       // Without a dso, the address itself.
  perfdata::CpuMode mode = perfdata::CpuMode::unknown;
  bool is_return = false;  // A return address: stored and printed as it is, but looked up one byte earlier.

  bool operator==(const FrameKey&) const = default;
  uint32_t hash() const {
    return hash_words(reinterpret_cast<uintptr_t>(dso) << 4 | static_cast<uint64_t>(mode) << 1 | is_return,
                      raw(offset));
  }
};

class Function;

// One line of a stack: a function, and where in the source it has got to.
struct Site {
  const Function* function = nullptr;  // Null if nothing is known of it.
  std::string_view file;               // The whole path, or empty.
  uint32_t line = 0;
};

// A function of one Dso, or one that was inlined into such a function. Equal functions have equal pointers.
class Function {
 public:
  struct Identity {
    const Dso* dso = nullptr;
    FileOffset offset{};  // Of its start, or of the start of the function that it is inlined into.
    LinkAddress address{};
    uint64_t size = 0;
    std::string_view stored_name;  // Empty for one that only its unwind entry shows.
    bool is_inlined = false;
    char binding = 'g';
  };

  Function(const Identity& identity, bool demangle) : identity_(identity), demangle_(demangle) {}

  const Identity& identity() const { return identity_; }
  bool has_name() const { return !identity_.stored_name.empty(); }
  bool is_inlined() const { return identity_.is_inlined; }
  // Demangled and printable. One without a name goes by its file and offset, as "postgres+0x4a2c0".
  const std::string& name() const;
  const Site& site_without_source() const { return bare_site_; }

 private:
  Identity identity_;
  bool demangle_;
  Site bare_site_{this};
  Lazy<std::string> name_;
};

}  // namespace sonde::resolve
