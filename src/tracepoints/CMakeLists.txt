sonde_folder(sonde_perfdata dep::traceevent)
include(${PROJECT_SOURCE_DIR}/cmake/syscall_numbers.cmake)
sonde_embed_syscall_numbers(sonde_tracepoints)
sonde_embed(sonde_tracepoints syscall_signatures syscalls/signatures.txt)
