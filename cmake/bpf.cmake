# BPF programs are C, which only clang compiles well. The rest of sonde may be built by any compiler.
set(clang_names clang)
foreach(version RANGE 14 30)
  list(INSERT clang_names 1 clang-${version})
endforeach()
function(sonde_can_compile_bpf verdict clang)
  execute_process(COMMAND ${clang} --target=bpfel -dumpversion OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version VERSION_GREATER_EQUAL 14)
    set(${verdict} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(SONDE_BPF_CLANG NAMES ${clang_names} VALIDATOR sonde_can_compile_bpf NO_CMAKE_FIND_ROOT_PATH
             DOC "The clang, 14 or later, that compiles the BPF programs")
if(NOT SONDE_BPF_CLANG)
  message(FATAL_ERROR "The BPF programs need clang 14 or later. Install it, or name it with -DSONDE_BPF_CLANG=PATH.")
endif()

# sonde_embed_bpf(TARGET FOLDER): builds each FOLDER/NAME.bpf.c into a target, as embedded::NAME_bpf.
function(sonde_embed_bpf target folder)
  # The headers of Linux and libbpf are those that the rest of the build sees, also when that is for another machine.
  set(includes $<TARGET_PROPERTY:dep::bpf,INTERFACE_INCLUDE_DIRECTORIES> ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
  # The verifier needs optimized code, libbpf needs the types that -g gives, and v2 suits the oldest verifiers.
  set(flags --target=bpfel -mcpu=v2 -std=gnu11 -O2 -g -Wall -Wextra -Wno-unused-parameter
            -DSONDE_FOR_${CMAKE_SYSTEM_PROCESSOR} -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -fdebug-compilation-dir=.
            -nostdlibinc -I${PROJECT_SOURCE_DIR}/src)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.bpf.c)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${SONDE_BPF_CLANG} ${flags} "-idirafter$<JOIN:${includes},;-idirafter>"
              -MD -MF ${object}.d -c ${source} -o ${object}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} # Where clang finds the source lines that the verifier's log quotes.
      DEPENDS ${source} DEPFILE ${object}.d COMMAND_EXPAND_LISTS VERBATIM
      COMMENT "Compiling ${name}.bpf.c")
    sonde_embed(${target} ${name}_bpf ${object})
  endforeach()
endfunction()
