sonde_folder(sonde_base sonde_perfdata dep::bpf)
sonde_embed_bpf(sonde_kernel bpf)
