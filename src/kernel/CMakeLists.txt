sonde_folder(sonde_base sonde_perfdata dep::bpf)
