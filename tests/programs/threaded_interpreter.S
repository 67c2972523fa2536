// long interpret(const unsigned char* program, long turns, void (*helper)(void)), without unwind entries. Each
// instruction has a symbol of its own, and ends in a jump to the next. Only `halt` returns.
  .macro next
  movzbl (%rbx), %eax
  inc %rbx
  jmp *(%r12, %rax, 8)
  .endm
  .macro function name
  .p2align 4
  .globl \name
  .type \name, @function
\name:
  .endm

  .text
  function interpret
  push %rbp
  push %rbx
  push %r12
  push %r13
  push %r14
  sub $32, %rsp
  lea instructions(%rip), %r12
  mov %rdi, %r13
  mov %rdi, %rbx
  mov %rsi, %rbp
  mov %rdx, %r14
  next

  function halt
  add $32, %rsp
  pop %r14
  pop %r13
  pop %r12
  pop %rbx
  pop %rbp
  ret

  function multiply
  push %rbx
  mov $50, %ebx
1: imul %rax, %rax
  dec %ebx
  jnz 1b
  pop %rbx
  next

  function repeat
  dec %rbp
  cmovnz %r13, %rbx
  next

  function call_out
  call *%r14
  next

  .section .data.rel.ro, "aw"
instructions: .quad halt, multiply, repeat, call_out
  .section .note.GNU-stack, "", @progbits
