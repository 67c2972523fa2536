sonde_folder(sonde_capture sonde_itrace sonde_tui sonde_web)
configure_file(version.h.in generated/command/version.h)
target_include_directories(sonde_command PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
