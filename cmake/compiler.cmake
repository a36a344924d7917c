set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Results are the same bits on every CPU only if the compiler fuses no multiply-add on its own.
set(flags -ffp-contract=off -fopenmp-simd -fno-math-errno -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND flags -Wno-psabi -Wno-restrict)  # GCC 12 sees an overlap in every `"a" + string`.
endif()
# The Python package links the program's own objects into a shared library. The release preset compiles them
# in the same way, so ccache serves both.
option(ATTN_RUN_PIC "Compile position-independent code" OFF)
if(ATTN_RUN_PIC OR ATTN_RUN_PYTHON)
  list(APPEND flags -fPIC -fno-semantic-interposition)
endif()
if(ATTN_RUN_WERROR)
  list(APPEND flags -Werror)
endif()
if(ATTN_RUN_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -D_GLIBCXX_ASSERTIONS")
  list(APPEND flags -fsanitize=${ATTN_RUN_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${ATTN_RUN_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()
