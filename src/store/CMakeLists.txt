sonde_folder(sonde_image sonde_kernel ${CMAKE_DL_LIBS})
