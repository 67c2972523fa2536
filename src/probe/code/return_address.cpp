#include "probe/code/return_address.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "probe/code/indirect_jumps.h"

namespace sonde::probe {
namespace {

// Functions of the C library that take no callback. Unless `may_block`, no thread can be cancelled in them either.
bool is_plain_library_function(std::string_view name, bool may_block) {
  constexpr std::string_view blocking =
      " accept accept4 clock_nanosleep close connect epoll_wait fclose fflush fgetc fgets fopen fopen64 fprintf fputc"
      " fputs fread fseek fsync fwrite getc getline nanosleep open open64 openat perror poll pread pread64 printf"
      " pthread_cond_wait pthread_join putc putchar puts pwrite pwrite64 read recv recvfrom recvmsg select send sendmsg"
      " sendto sleep usleep vfprintf vprintf waitpid write writev ";
  constexpr std::string_view names =
      " __assert_fail __ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc __errno_location __stack_chk_fail"
      " __tls_get_addr _exit abort access aligned_alloc atan atan2 atof atoi atol atoll bcmp calloc cbrt ceil chdir"
      " clock_gettime cos dup dup2 exp exp2 floor fmod free fstat fstat64 getenv geteuid getpid getppid gettid"
      " gettimeofday getuid hypot ioctl kill log log10 log2 lseek lseek64 lstat malloc memalign memchr memcmp memcpy"
      " memmem memmove mempcpy memrchr memset mkdir mmap mmap64 mprotect munmap posix_memalign pow pthread_getspecific"
      " pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock pthread_self rand random realloc rename round"
      " sched_yield sin snprintf socket sprintf sqrt sscanf stat stat64 stpcpy strcasecmp strcat strchr strcmp strcpy"
      " strcspn strdup strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn strstr strtod"
      " strtof strtok strtok_r strtol strtoll strtoul strtoull sysconf tan time tolower toupper unlink vsnprintf ";
  name = name.substr(0, name.find('@'));
  if (name.starts_with("__") && name.ends_with("_chk") && name.size() > 6) name = name.substr(2, name.size() - 6);
  for (const std::string_view prefix : {"__isoc99_", "__isoc23_", "__libc_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  const std::string word = fmt::format(" {} ", name);
  return names.find(word) != std::string_view::npos || (may_block && blocking.find(word) != std::string_view::npos);
}

// A library cannot know what its users do, and nor can a program that has other libraries than C's own.
bool may_cancel_threads(const image::ElfFile& file) {
  if (!file.section(".interp") || base_name(file.path()).starts_with("lib")) return true;
  constexpr std::string_view harmless[] = {"libc.so", "libm.so", "libpthread.so", "libstdc++.so", "libgcc_s.so"};
  for (std::string_view names = as_text(file.contents(".dynstr")); !names.empty();) {
    const std::string_view name = take_until(names, '\0');
    if (name == "pthread_cancel" || name == "dlopen" || name == "fopencookie") return true;
    if (name.starts_with("lib") && name.find(".so") != std::string_view::npos &&
        std::ranges::none_of(harmless, [&](std::string_view each) { return name.starts_with(each); }))
      return true;
  }
  return false;
}

bool sets_stack_pointer(const MachineCode& code, const PlacedInstruction& each) {
  const std::string& operands = each.operands;
  if (code.is_arm64())
    return operands.starts_with("sp,") && !operands.starts_with("sp, sp") && !operands.starts_with("sp, x29");
  constexpr std::string_view adjustments[] = {"add", "sub", "and", "cmp", "push"};
  return (operands.ends_with("%rsp") || (each.mnemonic == "xchg" && operands.starts_with("%rsp"))) &&
         !std::ranges::count(adjustments, each.mnemonic) && operands != "%rbp,%rsp" &&
         !(each.mnemonic == "lea" && (operands.ends_with("(%rbp),%rsp") || operands.ends_with("(%rsp),%rsp")));
}

// As setjmp does, and __builtin_return_address.
bool reads_return_address(const MachineCode& code, const PlacedInstruction& each) {
  const std::string& operands = each.operands;
  if (code.is_arm64()) return operands.find("x30") != std::string::npos && operands.find("[sp") == std::string::npos;
  const auto size = code.frame_size(each.address);
  if (!size) return !code.has_frame(each.address) || operands.starts_with("0x8(%rbp)");
  return operands.starts_with(*size == 0 ? "(%rsp)" : fmt::format("{:#x}(%rsp)", *size)) ||
         (*size == 0 && each.mnemonic == "pop");
}

}  // namespace

bool leaves_return_address_alone(MachineCode& code, LinkAddress function) {
  constexpr size_t max_routines = 500;
  if (code.is_go() || !code.file().is_64_bit()) return false;
  const std::string_view file = base_name(code.target().name());
  const bool is_c_library = file.starts_with("libc.so") || file.starts_with("libm.so") || file.starts_with("ld-musl-");
  const bool may_block = !may_cancel_threads(code.file());
  std::set<const Routine*> seen;
  for (std::vector<LinkAddress> open{function}; !open.empty();) {
    const LinkAddress address = open.back();
    open.pop_back();
    const auto is_plain_here = [&](const TargetSymbol& symbol) {
      return symbol.address == address && is_plain_library_function(symbol.name, false);
    };
    if (is_c_library && std::ranges::any_of(code.target().symbols(), is_plain_here)) continue;
    const Routine* routine = code.routine_at(address);
    if (!routine || routine->reaches_undecoded_bytes || routine->has_undecoded_bytes) return false;
    if (!seen.insert(routine).second) continue;
    if (seen.size() > max_routines) return false;
    for (const PlacedInstruction& each : routine->instructions) {
      if (each.is_padding()) continue;
      // A system call can start a child on this stack, or run a signal's handler.
      if (each.mnemonic == "syscall" || each.mnemonic == "svc" || each.mnemonic == "int" ||
          sets_stack_pointer(code, each) || reads_return_address(code, each))
        return false;
      if (!each.is_jump() && each.flow != image::Flow::call) continue;
      if (const auto import = code.import_of(each)) {
        if (!is_plain_library_function(*import, may_block)) return false;
      } else if (each.target) {
        if (!routine->range.contains(LinkAddress{*each.target})) open.push_back(LinkAddress{*each.target});
      } else if (!each.is_jump() || reach_of_indirect_jump(code, *routine, each) != JumpReach::within) {
        return false;
      }
    }
    const auto last = std::find_if_not(routine->instructions.rbegin(), routine->instructions.rend(),
                                       std::mem_fn(&PlacedInstruction::is_padding));
    if (last == routine->instructions.rend() || (last->goes_on() && last->flow != image::Flow::call)) return false;
  }
  return true;
}

bool jump_leaves_return_address_alone(MachineCode& code, const PlacedInstruction& jump) {
  const auto import = jump.flow == image::Flow::jump && !code.is_go() ? code.import_of(jump) : std::nullopt;
  const bool is_delete = import && (import->starts_with("_ZdlPv") || import->starts_with("_ZdaPv"));
  return is_delete || (import && is_plain_library_function(*import, !may_cancel_threads(code.file())));
}

bool filters_return_probes(std::string_view kernel_release) {
  const uint64_t major = parse_unsigned(take_until(kernel_release, '.')).value_or(0);
  const uint64_t minor = parse_unsigned(kernel_release.substr(0, kernel_release.find_first_of(".-"))).value_or(0);
  return major == 6 && minor >= 11 && minor < 14;
}

}  // namespace sonde::probe
