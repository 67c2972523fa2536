// Files are read through mappings, and touching a part that has since been cut off raises SIGBUS.
#pragma once

namespace sonde {

// From now on such a touch ends the program with a message.
void report_lost_file_pages();

// From now on it reads zeros. A workload may cut short a binary that we have mapped, as `cp` over it does. That must
// not kill the recorder, and zeros only end the stacks that pass through the file.
void read_lost_file_pages_as_zeros();

}  // namespace sonde
