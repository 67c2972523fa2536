# Compiler and linker settings for every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON) # SONDE_TRY is a statement expression.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# NDEBUG stays the same in every build, as abseil's containers must agree with its prebuilt library.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_RELWITHDEBINFO "-O2 -g1 -DNDEBUG")
set(CMAKE_CXX_FLAGS_DEBUG "-O0 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS")
add_compile_options(-Wall -Wextra $<$<BOOL:${SONDE_WERROR}>:-Werror> -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options(-Wno-deprecated-declarations) # It blames us for what libstdc++ 12's stable_sort calls.
endif()
add_link_options(-Wl,--gc-sections -Wl,--as-needed)

if(SONDE_SANITIZE)
  add_compile_options(-fsanitize=${SONDE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SONDE_SANITIZE})
  if(SONDE_SANITIZE MATCHES fuzzer)
    add_compile_options(-O1)
  endif()
endif()

include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=mold SONDE_HAS_MOLD)
if(SONDE_HAS_MOLD AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()

# With paths relative to the checkout, every clone on a machine shares one cache.
find_program(SONDE_CCACHE ccache)
if(SONDE_CCACHE)
  if(CMAKE_UNITY_BUILD)
    # A batch names its sources by their whole paths, so only its preprocessed text is the same in every clone.
    add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}=.)
  else()
    set(ccache_mode CCACHE_DEPEND=1)
  endif()
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${ccache_mode}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${SONDE_CCACHE})
endif()
