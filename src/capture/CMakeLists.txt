sonde_folder(sonde_base sonde_cli sonde_kernel)
