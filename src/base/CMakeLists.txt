sonde_folder(dep::abseil dep::fmt dep::lzma dep::zlib dep::zstd Threads::Threads ${CMAKE_DL_LIBS})
