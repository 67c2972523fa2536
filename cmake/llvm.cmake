# dep::llvm: the parts of LLVM MC that decode and print x86 and arm64, linked statically.
find_path(SONDE_LLVM_INCLUDE llvm/MC/MCContext.h HINTS /usr/lib/llvm-19/include REQUIRED)
add_library(dep::llvm INTERFACE IMPORTED GLOBAL)
target_include_directories(dep::llvm INTERFACE ${SONDE_LLVM_INCLUDE})

# The scheduling models of some forty CPUs and the writers of object files come along, and are never used. Their 83,000
# pointers would be relocated at the start of every command, which takes 3 ms. So copies without them are linked.
set(unused_tables "--remove-relocations=.data.rel.ro.*Model*" "--remove-relocations=.data.rel.ro._ZTV*Streamer*"
                  "--remove-relocations=!*TargetStreamer*") # One is in a section group, which objcopy would break.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-prog-name=objcopy OUTPUT_VARIABLE objcopy
                OUTPUT_STRIP_TRAILING_WHITESPACE)

foreach(part AArch64Disassembler AArch64Desc AArch64Utils AArch64Info X86Disassembler X86Desc X86Info MCDisassembler MC
             BinaryFormat TargetParser Support Demangle)
  find_library(SONDE_LLVM_${part} libLLVM${part}.a HINTS /usr/lib/llvm-19/lib REQUIRED)
  set(library ${SONDE_LLVM_${part}})
  if(part MATCHES "Desc$|^MC$")
    set(library ${PROJECT_BINARY_DIR}/llvm-${part}.a)
    add_custom_command(OUTPUT ${library} COMMAND ${objcopy} ${unused_tables} ${SONDE_LLVM_${part}} ${library}
                       DEPENDS ${SONDE_LLVM_${part}} VERBATIM)
    add_custom_target(llvm_${part} DEPENDS ${library})
    add_dependencies(dep::llvm llvm_${part})
  endif()
  target_link_libraries(dep::llvm INTERFACE ${library})
endforeach()
