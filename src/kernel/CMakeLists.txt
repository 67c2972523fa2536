sonde_folder(sonde_base dep::bpf)
