sonde_folder(sonde_resolve)
