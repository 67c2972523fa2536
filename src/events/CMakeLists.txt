sonde_folder(sonde_base sonde_cli sonde_perfdata sonde_kernel dep::json ${CMAKE_DL_LIBS})
