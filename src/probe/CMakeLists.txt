sonde_folder(sonde_store)
