# Each folder of src/ is one library.

# Gives a target the precompiled headers of the dev preset.
function(sonde_precompile target)
  if(SONDE_PCH)
    target_precompile_headers(${target} REUSE_FROM sonde_pch)
  endif()
endfunction()

if(SONDE_PCH)
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp") # Or ccache would never find them again.
  file(CONFIGURE OUTPUT pch.cpp CONTENT "")
  add_library(sonde_pch OBJECT ${PROJECT_BINARY_DIR}/pch.cpp)
  target_precompile_headers(sonde_pch PRIVATE
    <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <span> <string> <thread> <variant>
    <vector> <absl/container/btree_map.h> <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
    <deque> <set> <fmt/format.h> ${PROJECT_SOURCE_DIR}/src/base/result.h)
  target_link_libraries(sonde_pch PRIVATE dep::fmt)
endif()

# sonde_folder(LIBRARY...): makes sonde_FOLDER from the current folder's sources.
function(sonde_folder)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(sonde_${folder} STATIC ${sources})
  target_include_directories(sonde_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(sonde_${folder} PUBLIC ${ARGN})
  sonde_precompile(sonde_${folder})
endfunction()

# Fails the build if a folder includes one that comes after it, a feature includes another, or a folder is crowded.
function(sonde_check_folder_order)
  list(JOIN SONDE_FOLDERS "," folders)
  add_custom_target(folder_order
    COMMAND ${CMAKE_COMMAND} -DFOLDERS=${folders} -DSOURCES=${PROJECT_SOURCE_DIR}/src
            -P ${PROJECT_SOURCE_DIR}/cmake/check_folder_order.cmake
    COMMENT "Checking the order of folders")
  add_dependencies(sonde_features folder_order)
endfunction()
