// --control: another program switches the measurement on and off, by lines on a descriptor or a FIFO.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace sonde::capture {

class ControlChannel {
 public:
  // "fd:CONTROL[,ACK]" or "fifo:CONTROL[,ACK]".
  static Result<ControlChannel> open(std::string_view description);

  // To poll. Negative once the other side has closed it, which poll ignores.
  int fd() const { return commands_.get(); }

  // Call when the descriptor is ready, then take the commands that are whole.
  void receive();
  std::optional<std::string> next_command();
  void acknowledge();

 private:
  UniqueFd commands_, acknowledgements_;
  std::string received_;
};

}  // namespace sonde::capture
