# Adds the CUDA back end to the target attn_run_attention, or else a stub that refuses.
# nvcc compiles only the kernels, to an image that the driver loads on demand. No CUDA library is linked.
set(ATTN_RUN_CUDA AUTO CACHE STRING "Build the CUDA attention back end: ON, OFF, or AUTO if the toolkit works")
set_property(CACHE ATTN_RUN_CUDA PROPERTY STRINGS AUTO ON OFF)

# sm_80's code also runs on sm_86 and sm_89. For GPUs after sm_90, the driver compiles the PTX.
set(nvcc_flags -std=c++17 -fatbin -Xfatbin=-compress-all -gencode=arch=compute_75,code=sm_75
               "-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]")

string(TOUPPER "${ATTN_RUN_CUDA}" cuda_choice)
set(cuda_problem "ATTN_RUN_CUDA is ${ATTN_RUN_CUDA}")
if(cuda_choice)
  find_package(CUDAToolkit 11.8 QUIET)
  set(cuda_problem "no CUDA toolkit of version 11.8 or newer was found")
endif()
if(cuda_choice AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  # A toolkit refuses a host compiler that is newer than it knows.
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -E -x cu /dev/null RESULT_VARIABLE nvcc_status
                  ERROR_VARIABLE nvcc_errors OUTPUT_QUIET)
  set(cuda_problem "${CUDAToolkit_NVCC_EXECUTABLE} does not work: ${nvcc_errors}")
  if(nvcc_status EQUAL 0)
    set(cuda_problem "")
  endif()
endif()

if(cuda_problem AND cuda_choice AND NOT cuda_choice STREQUAL "AUTO")
  message(FATAL_ERROR "ATTN_RUN_CUDA is ${ATTN_RUN_CUDA}, but ${cuda_problem}")
elseif(cuda_problem)
  message(STATUS "Building without CUDA: ${cuda_problem}")
  target_sources(attn_run_attention PRIVATE ${CMAKE_CURRENT_LIST_DIR}/no_cuda.cpp)
  return()
endif()

file(GLOB kernel_sources ${CMAKE_CURRENT_LIST_DIR}/*.cu* ${CMAKE_CURRENT_LIST_DIR}/arguments.h)
find_program(CUDAToolkit_BIN2C bin2c HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)
add_custom_command(
  OUTPUT cuda_image.cpp
  BYPRODUCTS kernels.fatbin
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${nvcc_flags} $<$<BOOL:${ATTN_RUN_WERROR}>:--Werror=all-warnings>
          ${CMAKE_CURRENT_LIST_DIR}/kernels.cu -o kernels.fatbin
  COMMAND ${CUDAToolkit_BIN2C} --name attn_run_cuda_image --type longlong --padd 0,0,0,0,0,0,0,0 kernels.fatbin
          > cuda_image.cpp
  DEPENDS ${kernel_sources}
  COMMENT "Compiling the CUDA kernels"
  COMMAND_EXPAND_LISTS VERBATIM)

# Inside a larger unit, GCC warns that device.cpp's Driver has members of types from an anonymous namespace.
set_target_properties(attn_run_attention PROPERTIES UNITY_BUILD OFF)

add_library(attn_run_cuda_headers INTERFACE)
target_include_directories(attn_run_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

target_sources(attn_run_attention PRIVATE ${CMAKE_CURRENT_LIST_DIR}/backend.cpp ${CMAKE_CURRENT_LIST_DIR}/device.cpp
               ${CMAKE_CURRENT_BINARY_DIR}/cuda_image.cpp)
target_link_libraries(attn_run_attention PRIVATE $<BUILD_INTERFACE:attn_run_cuda_headers> ${CMAKE_DL_LIBS})
