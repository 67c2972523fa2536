# sonde_embed(TARGET NAME FILE): builds a file's bytes into a target.
# After #include "embedded/NAME.h" they are the std::string_view sonde::embedded::NAME.
function(sonde_embed target name file)
  cmake_path(ABSOLUTE_PATH file)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/generated/embedded/${name})
  # The header is made now, so that the linters find it in a tree that has not been built.
  file(CONFIGURE OUTPUT ${stem}.h CONTENT
       "#pragma once\n#include <string_view>\nnamespace sonde::embedded {\nextern const std::string_view ${name};\n}\n")
  add_custom_command(OUTPUT ${stem}.cpp
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DINPUT=${file} -DOUTPUT=${stem}.cpp -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    COMMENT "Embedding ${name}")
  target_sources(${target} PRIVATE ${stem}.cpp)
  set_source_files_properties(${stem}.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  file(SIZE ${INPUT} size)
  file(READ ${INPUT} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  file(WRITE ${OUTPUT} "#include \"${NAME}.h\"\nconstinit const std::string_view sonde::embedded::${NAME}{\"${escaped}\", ${size}};\n")
endif()
