# What `cmake --install` installs, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)
install(TARGETS sonde)
install(FILES LICENSE README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The notices of the libraries that are linked statically or compiled in, as Debian ships them.
foreach(package libabsl-dev libbpf-dev libdeflate-dev libexpected-dev libfmt-dev libiberty-dev liblzma-dev
                libncurses-dev libprotozero-dev libzstd-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices RENAME ${package} OPTIONAL)
endforeach()

# sonde writes its own manual pages and completions, which a cross build cannot run it for.
if(NOT CMAKE_CROSSCOMPILING)
  set(manual ${PROJECT_BINARY_DIR}/manual)
  add_custom_command(OUTPUT ${manual}/sonde.fish DEPENDS sonde COMMENT "Writing the manual pages and completions"
    COMMAND sonde manual --man-pages ${manual}/man1
    COMMAND sonde manual --completion bash > ${manual}/sonde
    COMMAND sonde manual --completion zsh > ${manual}/_sonde
    COMMAND sonde manual --completion fish > ${manual}/sonde.fish)
  add_custom_target(manual_pages ALL DEPENDS ${manual}/sonde.fish)
  install(DIRECTORY ${manual}/man1 TYPE MAN)
  install(FILES ${manual}/sonde DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES ${manual}/_sonde DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
  install(FILES ${manual}/sonde.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The sonde maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Linux profiler that takes perf's command lines and files")
set(CPACK_PACKAGE_DESCRIPTION "sonde samples, counts and traces programs and the kernel, and reads and writes perf.data.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are loaded on demand, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libarchive13, libpfm4, libdebuginfod1")
include(CPack)
