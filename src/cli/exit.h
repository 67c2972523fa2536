// How a command ends.
#pragma once

namespace sonde {

struct Exit {
  int status = 0;
  int signal = 0;  // If set, the process dies of it once the output is finished.

  static Exit by_signal(int signal) { return {128 + signal, signal}; }
};

}  // namespace sonde
