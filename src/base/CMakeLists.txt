sonde_folder(dep::abseil dep::fmt Threads::Threads ${CMAKE_DL_LIBS})
