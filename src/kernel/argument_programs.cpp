#include "kernel/argument_programs.h"

#include <algorithm>
#include <cstddef>

namespace sonde::kernel {
namespace {

// Where struct pt_regs holds each argument of a system call. User space sees that layout too, so it never changes.
// One more register there shows whether the program is a 32-bit one.
#if defined(__aarch64__)
constexpr std::array argument_registers = {0, 8, 16, 24, 32, 40};
constexpr std::array argument_registers_32 = argument_registers;
constexpr int mode_register = 264, mode_bits = 0x10, mode_32 = 0x10;  // PSTATE.
#else
constexpr std::array argument_registers = {112, 104, 96, 56, 72, 64};
constexpr std::array argument_registers_32 = {40, 88, 96, 104, 112, 32};
constexpr int mode_register = 136, mode_bits = 0xffff, mode_32 = 0x23;  // CS.
#endif

class CopierProgram : private BpfAssembler {
 public:
  explicit CopierProgram(const CopierMaps& maps) : maps_(maps) { set(context, r1); }

  // The tracepoint's arguments are the registers and the number of the call.
  std::vector<bpf_insn> entry() {
    identify_call();
    find_or_end(maps_.copies, kept, copies);
    load(BPF_B, r1, copies, offsetof(ArgumentCopy, extent));
    jump_if(BPF_JEQ, r1, 0, end_);
    note_task();
    end_unless_followed();
    find_workspace(0);
    read_arguments();
    store(BPF_W, workspace, header_at + offsetof(CopyHeader, call), kept);
    store(BPF_DW, workspace, slots_at, 0);
    for (int slot = 0; slot < slot_count; ++slot) copy_at_entry(slot);

    load(BPF_DW, r1, workspace, slots_at);
    jump_if(BPF_JEQ, r1, 0, end_);
    set(r3, workspace);
    set(r4, BPF_ANY);
    call_on_map(BPF_FUNC_map_update_elem, maps_.unfinished, task_key);
    return end();
  }

  std::vector<bpf_insn> exit() {
    note_task();
    call_on_map(BPF_FUNC_map_lookup_elem, maps_.unfinished, task_key);
    jump_if(BPF_JEQ, r0, 0, end_);
    set(kept, r0);
    find_workspace(1);
    for (int at = 0; at < bytes_at; at += 8) {
      load(BPF_DW, r1, kept, at);
      store(BPF_DW, workspace, at, r1);
    }
    call_on_map(BPF_FUNC_map_delete_elem, maps_.unfinished, task_key);
    load(BPF_W, r1, workspace, header_at + offsetof(CopyHeader, call));
    find_or_end(maps_.copies, r1, copies);
    for (int slot = 0; slot < slot_count; ++slot) copy_at_exit(slot);
    return end();
  }

  // The tracepoint's arguments are the parent and the child.
  std::vector<bpf_insn> fork() {
    note_task();
    end_unless_followed();
    load(BPF_DW, r1, context, 8);
    store(BPF_DW, frame, task_key, r1);
    set(r3, frame, task_key);  // Any value will do.
    set(r4, BPF_ANY);
    call_on_map(BPF_FUNC_map_update_elem, maps_.followed, task_key);
    return end();
  }

  std::vector<bpf_insn> task_end() {
    note_task();
    call_on_map(BPF_FUNC_map_delete_elem, maps_.followed, task_key);
    return end();
  }

 private:
  using enum Register;
  static constexpr Register context = r6, copies = r7, workspace = r8, kept = r9;
  static constexpr int task_key = -8, other_key = -16, spare_word = -24;  // In the frame.
  static constexpr int slots_at = offsetof(UnfinishedCopies, slots), header_at = offsetof(UnfinishedCopies, header);
  static constexpr int bytes_at = offsetof(CopyWorkspace, bytes), max_bytes = sizeof(CopyWorkspace::bytes);
  static constexpr int max_struct_bytes = 128;  // As of any socket address.
  static constexpr int slot_count = std::tuple_size_v<CallCopies>;

  std::vector<bpf_insn> end() {
    place(end_);
    return finish();
  }

  void call_on_map(bpf_func_id helper, int map, int key) {
    set_map(r1, map);
    set(r2, frame, key);
    call(helper);
  }

  void find_or_end(int array, Register index, Register found) {
    store(BPF_W, frame, other_key, index);
    call_on_map(BPF_FUNC_map_lookup_elem, array, other_key);
    jump_if(BPF_JEQ, r0, 0, end_);
    set(found, r0);
  }

  void find_workspace(int index) {
    set(r1, index);
    find_or_end(maps_.workspaces, r1, workspace);
  }

  void note_task() {
    call(BPF_FUNC_get_current_task);
    store(BPF_DW, frame, task_key, r0);
  }

  void end_unless_followed() {
    if (maps_.followed < 0) return;
    const Label is_followed = new_label();
    call_on_map(BPF_FUNC_map_lookup_elem, maps_.followed, task_key);
    jump_if(BPF_JNE, r0, 0, is_followed);
    if (maps_.pid_namespace) {
      set_wide(r1, maps_.pid_namespace->device);
      set_wide(r2, maps_.pid_namespace->inode);
      set(r3, frame, other_key);
      set(r4, sizeof(bpf_pidns_info));
      call(BPF_FUNC_get_ns_current_pid_tgid);
      load(BPF_W, r0, frame, other_key + static_cast<int>(offsetof(bpf_pidns_info, tgid)));  // 0 on failure.
    } else {
      call(BPF_FUNC_get_current_pid_tgid);
      compute(BPF_RSH, r0, 32);
    }
    store(BPF_DW, frame, other_key, r0);
    call_on_map(BPF_FUNC_map_lookup_elem, maps_.followed, other_key);
    jump_if(BPF_JEQ, r0, 0, end_);
    place(is_followed);
  }

  // Leaves in `kept` the call's number, as CopierSettings has it.
  void identify_call() {
    const Label done = new_label();
    load(BPF_DW, kept, context, 8);
    jump_if(BPF_JGE, kept, call_numbers, end_);
    set(r1, frame, spare_word);
    set(r2, 8);
    load(BPF_DW, r3, context, 0);
    compute(BPF_ADD, r3, mode_register);
    call(BPF_FUNC_probe_read_kernel);
    load(BPF_DW, r1, frame, spare_word);
    compute(BPF_AND, r1, mode_bits);
    jump_if(BPF_JNE, r1, mode_32, done);
    compute(BPF_ADD, kept, call_numbers);
    place(done);
  }

  void read_arguments() {
    set(r1, workspace, bytes_at);
    set(r2, std::ranges::max(argument_registers) + 8);
    load(BPF_DW, r3, context, 0);
    call(BPF_FUNC_probe_read_kernel);
    const auto keep = [this](std::span<const int> offsets, int width) {
      for (int index = 0; const int offset : offsets) {
        load(width, r1, workspace, bytes_at + offset);
        store(BPF_DW, workspace, 8 * index++, r1);
      }
    };
    const Label done = new_label();
    keep(argument_registers, BPF_DW);
    jump_if(BPF_JLT, kept, call_numbers, done);
    keep(argument_registers_32, BPF_W);
    place(done);
  }

  void load_setting(Register to, int slot, size_t member) {
    load(BPF_B, to, copies, static_cast<int>(slot * sizeof(ArgumentCopy) + member));
  }

  // Leaves in `kept` the place of the argument in the workspace.
  void find_argument(int slot, Label if_null) {
    load_setting(r1, slot, offsetof(ArgumentCopy, argument));
    store(BPF_H, workspace, header_at + offsetof(CopyHeader, argument), r1);
    compute(BPF_AND, r1, 7);  // A bound for the verifier.
    compute(BPF_LSH, r1, 3);
    set(kept, workspace);
    compute(BPF_ADD, kept, r1);
    load(BPF_DW, r1, kept, 0);
    jump_if(BPF_JEQ, r1, 0, if_null);
  }

  // Leaves in r2 the size of what is not a string.
  void find_size(int slot) {
    const Label found = new_label(), fits = new_label();
    load_setting(r1, slot, offsetof(ArgumentCopy, extent));
    load_setting(r2, slot, offsetof(ArgumentCopy, size));
    jump_if(BPF_JEQ, r1, static_cast<int>(ArgumentCopy::Extent::fixed), found);
    load(BPF_W, r2, kept, 8);
    jump_if(BPF_JEQ, r1, static_cast<int>(ArgumentCopy::Extent::in_next_argument), found);
    set(r1, frame, spare_word);
    set(r2, 4);
    load(BPF_DW, r3, kept, 8);
    call(BPF_FUNC_probe_read_user);
    load(BPF_W, r2, frame, spare_word);
    place(found);
    jump_if(BPF_JLE, r2, max_struct_bytes, fits);
    set(r2, max_struct_bytes);
    place(fits);
  }

  // Fills the workspace's bytes, and leaves their number in `kept`.
  void read_memory(int slot, Label failed) {
    const Label is_string = new_label(), done = new_label();
    load_setting(r1, slot, offsetof(ArgumentCopy, extent));
    jump_if(BPF_JEQ, r1, static_cast<int>(ArgumentCopy::Extent::string), is_string);
    find_size(slot);
    set(r1, workspace, bytes_at);
    load(BPF_DW, r3, kept, 0);
    set(kept, r2);
    call(BPF_FUNC_probe_read_user);
    jump_if(BPF_JNE, r0, 0, failed);
    jump(done);

    place(is_string);
    set(r1, workspace, bytes_at);
    set(r2, max_bytes);
    load(BPF_DW, r3, kept, 0);
    call(BPF_FUNC_probe_read_user_str);
    jump_if(BPF_JGT, r0, max_bytes, failed);  // An errno is a large number here.
    set(kept, r0);
    place(done);
  }

  void send() {
    store(BPF_H, workspace, header_at + offsetof(CopyHeader, size), kept);
    set(r1, context);
    set_map(r2, maps_.outputs);
    set_wide(r3, BPF_F_CURRENT_CPU);
    set(r4, workspace, header_at);
    set(r5, kept, sizeof(CopyHeader));
    call(BPF_FUNC_perf_event_output);
  }

  void copy_at_entry(int slot) {
    const Label later = new_label(), next = new_label();
    load_setting(r1, slot, offsetof(ArgumentCopy, extent));
    jump_if(BPF_JEQ, r1, 0, next);
    find_argument(slot, next);
    load_setting(r1, slot, offsetof(ArgumentCopy, at_exit));
    jump_if(BPF_JNE, r1, 0, later);
    read_memory(slot, later);
    send();
    jump(next);

    place(later);
    load(BPF_DW, r1, workspace, slots_at);
    compute(BPF_OR, r1, 1 << slot);
    store(BPF_DW, workspace, slots_at, r1);
    place(next);
  }

  void copy_at_exit(int slot) {
    const Label failed = new_label(), ready = new_label(), next = new_label();
    load(BPF_DW, r1, workspace, slots_at);
    compute(BPF_AND, r1, 1 << slot);
    jump_if(BPF_JEQ, r1, 0, next);
    find_argument(slot, next);
    read_memory(slot, failed);
    jump(ready);
    place(failed);
    set(kept, 0);
    place(ready);
    send();
    place(next);
  }

  const CopierMaps& maps_;
  Label end_ = new_label();
};

}  // namespace

std::vector<bpf_insn> copier_entry_program(const CopierMaps& maps) { return CopierProgram(maps).entry(); }
std::vector<bpf_insn> copier_exit_program(const CopierMaps& maps) { return CopierProgram(maps).exit(); }
std::vector<bpf_insn> copier_fork_program(const CopierMaps& maps) { return CopierProgram(maps).fork(); }
std::vector<bpf_insn> copier_task_end_program(const CopierMaps& maps) { return CopierProgram(maps).task_end(); }

}  // namespace sonde::kernel
