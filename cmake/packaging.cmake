# What `cmake --install` installs, and the .deb and tarball that `cpack` makes of it.
include(GNUInstallDirs)

set(stripped ${PROJECT_BINARY_DIR}/stripped)
file(MAKE_DIRECTORY ${stripped})
add_custom_command(OUTPUT ${stripped}/sonde ${stripped}/sonde.debug DEPENDS sonde COMMENT "Stripping sonde"
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug --compress-debug-sections $<TARGET_FILE:sonde> ${stripped}/sonde.debug
  COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=${stripped}/sonde.debug $<TARGET_FILE:sonde> ${stripped}/sonde)
add_custom_target(stripped_sonde ALL DEPENDS ${stripped}/sonde)
install(PROGRAMS ${stripped}/sonde TYPE BIN)
install(FILES ${stripped}/sonde.debug DESTINATION ${CMAKE_INSTALL_BINDIR}/.debug COMPONENT debug EXCLUDE_FROM_ALL)

install(FILES LICENSE README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

# The notices of the libraries that can be linked statically or compiled in, as Debian ships them, and the licences that
# those refer to.
set(notices ${CMAKE_INSTALL_DOCDIR}/notices)
foreach(package libabsl-dev libbpf-dev libbz2-dev libdeflate-dev libdw-dev libelf-dev libevent-dev libexpected-dev
                libfmt-dev libiberty-dev liblzma-dev libncurses-dev libprotozero-dev libtraceevent-dev libzstd-dev
                nlohmann-json3-dev zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${notices} RENAME ${package} OPTIONAL)
endforeach()
foreach(licence Apache-2.0 CC0-1.0 GPL-2 GPL-3 LGPL-2.1 LGPL-3)
  install(FILES /usr/share/common-licenses/${licence} DESTINATION ${notices} OPTIONAL)
endforeach()
install(FILES ${PROJECT_BINARY_DIR}/versions DESTINATION ${notices} OPTIONAL) # From scripts/package.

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
set(CPACK_PACKAGE_FILE_NAME sonde-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are loaded on demand, so dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libarchive13, libpfm4, libipt2, libopencsd1, libdebuginfod1, \
libllvm19 | libllvm22 | libllvm21 | libllvm20 | libllvm18 | libllvm17 | libllvm16 | libllvm15")
include(CPack)
