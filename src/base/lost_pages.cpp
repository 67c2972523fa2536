#include "base/lost_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/file.h"

namespace sonde {
namespace {

std::atomic<uintptr_t> zeroed_page_size = 0;  // 0 while lost pages are not replaced.

void handle_lost_page(int, siginfo_t* fault, void*) {
  if (const uintptr_t size = zeroed_page_size; size != 0 && fault->si_code == BUS_ADRERR) {
    void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(fault->si_addr) & -size);
    if (::mmap(page, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) return;
  }
  if (fault->si_code != BUS_ADRERR) {  // Sent by someone, or a fault of the hardware.
    ::signal(SIGBUS, SIG_DFL);
    ::raise(SIGBUS);
    return;
  }
  (void)write_fully(STDERR_FILENO, as_bytes("sonde: a file became shorter or unreadable while it was being read\n"
                                            "  run again once nothing is writing to it\n"));
  ::_exit(1);
}

}  // namespace

void report_lost_file_pages() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = handle_lost_page;
  ::sigaction(SIGBUS, &action, nullptr);
}

void read_lost_file_pages_as_zeros() {
  zeroed_page_size = ::sysconf(_SC_PAGESIZE);
  report_lost_file_pages();
}

}  // namespace sonde
