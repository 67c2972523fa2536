#include "image/unwind/traced_process.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <elfutils/libdwfl.h>
#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "image/unwind/elf_unwind_table.h"

namespace sonde::testing {
namespace {

image::ThreadSnapshot snapshot_of(const user_regs_struct& r) {
#ifdef __x86_64__
  image::ThreadSnapshot thread{.cpu = image::UnwindCpu::x86_64};
  const std::array values = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                             r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
#else
  image::ThreadSnapshot thread{.cpu = image::UnwindCpu::arm64};
  std::vector<uint64_t> values(std::begin(r.regs), std::end(r.regs));
  values.insert(values.end(), {r.sp, r.pc});
#endif
  for (unsigned number = 0; number < values.size(); ++number) thread.registers.set(number, values[number]);
  return thread;
}

}  // namespace

TracedProcess::TracedProcess(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_ = fork();
  if (pid_ == 0) {
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
    execvp(arguments[0], arguments.data());
    _exit(127);
  }
  wait_for_stop();
}

TracedProcess::~TracedProcess() {
  dwfl_end(dwfl_);
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool TracedProcess::wait_for_stop() {
  int status = 0;
  if (pid_ <= 0 || waitpid(pid_, &status, 0) != pid_ || !WIFSTOPPED(status)) {
    pid_ = 0;
    return false;
  }
  pending_signal_ = WSTOPSIG(status) == SIGUSR1 ? SIGUSR1 : 0;
  user_regs_struct registers{};
  iovec into{&registers, sizeof registers};
  ptrace(PTRACE_GETREGSET, pid_, NT_PRSTATUS, &into);
  thread_ = snapshot_of(registers);
  return true;
}

bool TracedProcess::run_to_signal() { return ptrace(PTRACE_CONT, pid_, nullptr, 0) == 0 && wait_for_stop(); }
bool TracedProcess::run_to_system_call() { return ptrace(PTRACE_SYSCALL, pid_, nullptr, 0) == 0 && wait_for_stop(); }

bool TracedProcess::step() {
  entered_handler_ = pending_signal_ != 0;
  return ptrace(PTRACE_SINGLESTEP, pid_, nullptr, pending_signal_) == 0 && wait_for_stop();
}

uint64_t TracedProcess::pc() const { return *thread_.registers.get(register_roles(thread_.cpu).program_counter); }
uint64_t TracedProcess::sp() const { return *thread_.registers.get(register_roles(thread_.cpu).stack_pointer); }

uint64_t TracedProcess::return_address_on_entry() const {
  if (thread_.cpu == image::UnwindCpu::arm64) return *thread_.registers.get(register_roles(thread_.cpu).return_address);
  return load<uint64_t>(read_memory(sp(), sizeof(uint64_t)).data());
}

Bytes TracedProcess::read_memory(uint64_t address, size_t size) const {
  Bytes bytes(size);
  const iovec into{bytes.data(), size};
  const iovec from{reinterpret_cast<void*>(address), size};
  bytes.resize(std::max<ssize_t>(0, process_vm_readv(pid_, &into, 1, &from, 1, 0)));
  return bytes;
}

void TracedProcess::read_maps() {
  maps_.clear();
  const std::string text = read_file(fmt::format("/proc/{}/maps", pid_)).value();
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    const uint64_t start = parse_hex(take_until(line, '-')).value();
    const uint64_t end = parse_hex(take_word(line)).value();
    const bool is_code = take_word(line).find('x') != std::string_view::npos;
    const uint64_t offset = parse_hex(take_word(line)).value();
    take_word(line);
    take_word(line);
    const std::string path(trim(line));
    if (!is_code || !(path.starts_with('/') || path == "[vdso]")) continue;
    maps_[start] = {end, offset, path};
    if (files_.contains(path)) continue;
    const auto file = path == "[vdso]" ? image::ElfFile::from_memory(read_memory(start, end - start), path)
                                       : image::ElfFile::open(path);
    files_[path] = {file.value(), image::make_unwind_table(*file.value())};
  }

  static const Dwfl_Callbacks callbacks{.find_elf = dwfl_linux_proc_find_elf,
                                        .find_debuginfo = [](Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*,
                                                             const char*, GElf_Word, char**) { return -1; }};
  dwfl_end(dwfl_);
  dwfl_ = dwfl_begin(&callbacks);
  dwfl_linux_proc_report(dwfl_, pid_);
  dwfl_report_end(dwfl_, nullptr, nullptr);
  dwfl_linux_proc_attach(dwfl_, pid_, true);
}

image::MappedCode TracedProcess::find(RuntimeAddress address) {
  auto mapped = maps_.upper_bound(raw(address));
  if (mapped == maps_.begin()) return {};
  --mapped;
  if (raw(address) >= mapped->second.end) return {};
  const Opened& opened = files_.at(mapped->second.path);
  const auto linked = opened.file->link_address(FileOffset{raw(address) - mapped->first + mapped->second.offset});
  return linked ? image::MappedCode{image::MappedCode::Kind::file, opened.table.get(), *linked} : image::MappedCode{};
}

std::vector<uint64_t> TracedProcess::our_frames(image::StackEnd& end, size_t copy_size) {
  const Bytes stack = read_memory(sp(), copy_size);
  thread_.stack = stack;
  end = walker_.walk(thread_, *this);
  std::vector<uint64_t> addresses;
  for (const image::StackFrame& frame : walker_.frames()) addresses.push_back(raw(frame.address));
  return addresses;
}

std::vector<uint64_t> TracedProcess::libdw_frames() {
  std::vector<uint64_t> addresses;
  const auto add = [](Dwfl_Frame* frame, void* into) -> int {
    auto& found = *static_cast<std::vector<uint64_t>*>(into);
    dwfl_frame_pc(frame, &found.emplace_back(), nullptr);
    return found.size() < 1000 ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  dwfl_getthread_frames(dwfl_, pid_, add, &addresses);
  return addresses;
}

}  // namespace sonde::testing
