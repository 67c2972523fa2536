sonde_folder(sonde_base)
