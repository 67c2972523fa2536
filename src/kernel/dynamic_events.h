// The events that users define through tracefs: kprobes and uprobes. They outlive this process.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/kernel.h"

namespace sonde::kernel {

enum class DynamicKind { kprobe, uprobe };

// One line of the kernel's list. An event that fires at several places has a line for each.
struct DynamicEvent {
  DynamicKind kind = DynamicKind::kprobe;
  bool is_return = false;
  std::string group;
  std::string name;
  std::string place;                   // "_text+1234" or "/bin/sh:0x1234".
  std::vector<std::string> arguments;  // Such as "count=%dx:u64".

  std::string full_name() const { return group + ":" + name; }
  std::string definition() const;  // As the kernel takes it.
};

// What the kernel's error log says of a definition.
struct LoggedError {
  std::string message;
  std::string word;  // The word of the definition that it points at, if any.
};

// Of the last entry for that definition.
std::optional<LoggedError> find_logged_error(std::string_view log, std::string_view definition);

class DynamicEvents {
 public:
  static Result<DynamicEvents> open(Kernel& kernel);  // Fails if tracefs is out of reach.

  const std::string& folder() const { return folder_; }  // Where tracefs is.
  std::string path_of(DynamicKind kind) const;           // Of the file that takes the definitions.
  bool supports(DynamicKind kind) const;
  Result<std::vector<DynamicEvent>> list(DynamicKind kind) const;  // Empty if the kernel lacks the kind.

  // With the name of an existing event, this adds a place to it. A refusal carries the kernel's reason.
  Result<> add(const DynamicEvent& event) const;
  // With all its places. Fails while the event is open.
  Result<> remove(const DynamicEvent& event) const;

 private:
  DynamicEvents(Kernel& kernel, std::string folder) : kernel_(&kernel), folder_(std::move(folder)) {}
  SysResult<> write(DynamicKind kind, const std::string& line) const;

  Kernel* kernel_;
  std::string folder_;
};

}  // namespace sonde::kernel
