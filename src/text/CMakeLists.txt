sonde_folder(sonde_profile)
