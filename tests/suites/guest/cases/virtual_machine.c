// Usage: virtual_machine COUNT. Runs a guest under KVM that writes to port 0x3f8 that many times.
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

int main(int argc, char** argv) {
  enum { page = 4096 };
  const uint8_t code[] = {0xba, 0xf8, 0x03, 0xee, 0xeb, 0xfd};  // mov $0x3f8,%dx; 1: out %al,(%dx); jmp 1b
  const int machine = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
  void* memory = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (argc != 2 || machine < 0 || memory == MAP_FAILED) return 1;
  memcpy(memory, code, sizeof code);
  const struct kvm_userspace_memory_region region = {.memory_size = page, .userspace_addr = (uintptr_t)memory};
  const int cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
  struct kvm_sregs segments;
  if (ioctl(machine, KVM_SET_USER_MEMORY_REGION, &region) != 0 || ioctl(cpu, KVM_GET_SREGS, &segments) != 0) return 1;
  segments.cs.base = segments.cs.selector = 0;
  const struct kvm_regs registers = {.rflags = 2};
  const struct kvm_run* state = mmap(NULL, page, PROT_READ, MAP_SHARED, cpu, 0);
  if (state == MAP_FAILED || ioctl(cpu, KVM_SET_SREGS, &segments) != 0 || ioctl(cpu, KVM_SET_REGS, &registers) != 0)
    return 1;
  for (long left = strtol(argv[1], NULL, 10); left > 0; --left) {
    if (ioctl(cpu, KVM_RUN, 0) != 0 || state->exit_reason != KVM_EXIT_IO) return 1;
  }
  return 0;
}
