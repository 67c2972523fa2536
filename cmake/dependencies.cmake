# Every library that sonde uses, as a target named dep::NAME. scripts/packages.txt lists their Debian packages.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# sonde_dependency(NAME [STATIC] MODULES pkg-config-module...)
# Static linking is for start-up time: each shared library costs a few tenths of a millisecond.
function(sonde_dependency name)
  cmake_parse_arguments(ARG "STATIC" "" "MODULES" ${ARGN})
  pkg_check_modules(${name} QUIET REQUIRED ${ARG_MODULES})
  add_library(dep::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(dep::${name} INTERFACE ${${name}_INCLUDE_DIRS})
  set(libraries ${${name}_LINK_LIBRARIES})
  if(ARG_STATIC)
    list(TRANSFORM libraries REPLACE "\\.so$" ".a")
    list(FILTER libraries EXCLUDE REGEX "(^|/lib)(rt|atomic)(\\.a)?$")
    set(libraries -Wl,--start-group ${libraries} -Wl,--end-group)
  endif()
  list(JOIN libraries " " flags)
  target_link_libraries(dep::${name} INTERFACE "-Wl,--as-needed ${flags}")
endfunction()

sonde_dependency(abseil STATIC MODULES absl_flat_hash_map absl_btree absl_strings)
# Debian has only a shared libfmt, which would load libstdc++ as well.
find_package(fmt REQUIRED)
add_library(dep::fmt ALIAS fmt::fmt-header-only)
sonde_dependency(zstd STATIC MODULES libzstd)
sonde_dependency(ncurses STATIC MODULES ncursesw)
sonde_dependency(traceevent MODULES libtraceevent)
sonde_dependency(elfutils MODULES libdw libelf)
sonde_dependency(deflate STATIC MODULES libdeflate)
sonde_dependency(lzma STATIC MODULES liblzma)
sonde_dependency(zlib MODULES zlib)
sonde_dependency(bpf STATIC MODULES libbpf)
target_link_libraries(dep::bpf INTERFACE dep::elfutils dep::zlib)
find_package(nlohmann_json REQUIRED)
add_library(dep::json ALIAS nlohmann_json::nlohmann_json)

# libiberty has no pkg-config file.
find_library(SONDE_IBERTY iberty REQUIRED)
add_library(dep::iberty INTERFACE IMPORTED GLOBAL)
target_link_libraries(dep::iberty INTERFACE ${SONDE_IBERTY})

include(${CMAKE_CURRENT_LIST_DIR}/llvm.cmake)
