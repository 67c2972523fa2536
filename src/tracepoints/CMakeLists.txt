sonde_folder(sonde_perfdata dep::traceevent)
sonde_embed(sonde_tracepoints syscall_numbers syscalls/numbers.txt)
sonde_embed(sonde_tracepoints syscall_signatures syscalls/signatures.txt)
