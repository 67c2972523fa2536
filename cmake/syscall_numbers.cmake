# Reads the numbers of system calls from the system's headers.

# sonde_syscall_numbers(OUTPUT HEADER [MACRO...]): writes a line "NAME NUMBER" for each call that the header defines,
# given these macros. Without a header the file has no calls.
function(sonde_syscall_numbers output header)
  set(lines "")
  if(header)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    list(TRANSFORM ARGN PREPEND -D OUTPUT_VARIABLE macros)
    if(CMAKE_SYSROOT)
      list(APPEND macros --sysroot=${CMAKE_SYSROOT})
    endif()
    execute_process(COMMAND ${CMAKE_C_COMPILER} -E -dM ${macros} -x c ${header}
                    OUTPUT_VARIABLE defined COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCHALL "__NR_[a-z0-9_]+ [^\n]+" calls "${defined}")
    list(FILTER calls EXCLUDE REGEX "^__NR_(syscalls|arch_specific_syscall) ")
    list(SORT calls)
    foreach(call IN LISTS calls)
      string(REGEX MATCH "^__NR_([^ ]+) (.+)" call ${call})
      set(name ${CMAKE_MATCH_1})
      set(number ${CMAKE_MATCH_2})
      # The generic header gives some numbers through a second macro.
      if(number MATCHES "^__NR" AND defined MATCHES "define ${number} ([0-9]+)")
        set(number ${CMAKE_MATCH_1})
      endif()
      if(number MATCHES "^[0-9]+$")
        string(APPEND lines "${name} ${number}\n")
      endif()
    endforeach()
  endif()
  file(CONFIGURE OUTPUT ${output} CONTENT "${lines}\n")
endfunction()

# Builds the numbers of x86-64, i386 and arm64 into a target, as x86_64_syscalls and so on.
function(sonde_embed_syscall_numbers target)
  # On another machine, x86-64's header comes with the cross compiler's kernel headers, if at all.
  set(x86_folders /usr/include/x86_64-linux-gnu /usr/x86_64-linux-gnu/include)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    find_file(SONDE_X86_64_UNISTD asm/unistd_64.h HINTS ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} REQUIRED)
  else()
    find_file(SONDE_X86_64_UNISTD asm/unistd_64.h PATHS ${x86_folders} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  endif()
  find_file(SONDE_GENERIC_UNISTD asm-generic/unistd.h HINTS ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} REQUIRED)

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  sonde_syscall_numbers(${folder}/x86_64_syscalls.txt ${SONDE_X86_64_UNISTD})
  string(REPLACE unistd_64.h unistd_32.h i386_unistd ${SONDE_X86_64_UNISTD})
  sonde_syscall_numbers(${folder}/i386_syscalls.txt ${i386_unistd})
  # arm64 has the generic table, with these of its optional parts.
  set(arm64_parts RENAMEAT NEW_STAT SET_GET_RLIMIT TIME32_SYSCALLS SYS_CLONE3 MEMFD_SECRET)
  list(TRANSFORM arm64_parts PREPEND __ARCH_WANT_)
  sonde_syscall_numbers(${folder}/arm64_syscalls.txt ${SONDE_GENERIC_UNISTD} ${arm64_parts})
  sonde_embed(${target} x86_64_syscalls ${folder}/x86_64_syscalls.txt)
  sonde_embed(${target} i386_syscalls ${folder}/i386_syscalls.txt)
  sonde_embed(${target} arm64_syscalls ${folder}/arm64_syscalls.txt)
endfunction()
