sonde_folder(sonde_base dep::zstd dep::bpf)
