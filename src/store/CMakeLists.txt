sonde_folder(sonde_image sonde_kernel sonde_perfdata ${CMAKE_DL_LIBS})
