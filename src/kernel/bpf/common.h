// What every BPF program of sonde starts from. There is no vmlinux.h: a program declares the fields of the kernel's
// structs that it reads, marks the struct KERNEL_STRUCT, and reads it with BPF_CORE_READ. libbpf then fills in the
// running kernel's offsets, which takes CONFIG_DEBUG_INFO_BTF.
#pragma once
#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define KERNEL_STRUCT __attribute__((preserve_access_index))

// The kernel lets only programs under a license that is compatible with its own read memory.
char program_license[] SEC("license") = "Dual BSD/GPL";

// The start of struct pt_regs. User space sees this layout too, so it never changes and needs no BTF.
#if defined(SONDE_FOR_x86_64)
struct Registers {
  __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
};
#elif defined(SONDE_FOR_aarch64)
struct Registers {
  __u64 x[31], sp, pc, pstate;
};
#else
#error "sonde's BPF programs know the registers of only x86-64 and arm64"
#endif
