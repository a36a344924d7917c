# Compiles simd/target.cpp for one kind of CPU. No -m flag is used: Highway marks only our own functions
# for the target, so no inline function of the standard library is built with instructions that a CPU lacks.
function(attn_run_kernel_target name highway_target)
  string(REPLACE "-" "_" id ${name})
  add_library(attn_run_${id} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/simd/target.cpp)
  target_include_directories(attn_run_${id} PRIVATE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  target_include_directories(attn_run_${id} SYSTEM PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(attn_run_${id} PRIVATE ATTN_RUN_TARGET=${id} ATTN_RUN_TARGET_NAME="${name}"
                             HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=${highway_target} ${ARGN})
  # Without -fno-tree-pre, GCC 12 keeps the tile's sums on the stack.
  target_compile_options(attn_run_${id} PRIVATE -fno-strict-aliasing
                         $<$<CXX_COMPILER_ID:GNU>:-fno-tree-pre>)
  if(ATTN_RUN_SANITIZE)
    # With any more checks, the tests that run a model take minutes.
    target_compile_options(attn_run_${id} PRIVATE -O2 -U_GLIBCXX_ASSERTIONS -fno-sanitize=undefined
                           -fno-sanitize-address-use-after-scope $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=fuzzer-no-link>)
  endif()
  set_target_properties(attn_run_${id} PROPERTIES UNITY_BUILD OFF)
  target_sources(attn_run_kernels PRIVATE $<TARGET_OBJECTS:attn_run_${id}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  attn_run_kernel_target(avx512-vnni HWY_AVX3 ATTN_RUN_DOT_INSTRUCTION)
  attn_run_kernel_target(avx2-vnni HWY_AVX2 ATTN_RUN_DOT_INSTRUCTION)
  attn_run_kernel_target(avx2 HWY_AVX2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  attn_run_kernel_target(neon-sdot HWY_NEON ATTN_RUN_DOT_INSTRUCTION)
  attn_run_kernel_target(neon HWY_NEON)
  # GCC's early scheduling, which is on for Arm, loads all of a step's inputs at once and spills sums for them.
  foreach(id neon_sdot neon)
    target_compile_options(attn_run_${id} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  endforeach()
endif()
# Highway distrusts its plain C++ vectors under GCC 12.2 for the sake of MulHigh, which we never call.
attn_run_kernel_target(portable HWY_EMU128 HWY_BROKEN_EMU128=0)
