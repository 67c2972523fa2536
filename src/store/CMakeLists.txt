sonde_folder(sonde_image)
