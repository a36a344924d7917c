# The CUDA back end's test and benchmark. As a project of its own it needs only CMake and the CUDA toolkit.
cmake_minimum_required(VERSION 3.22)
get_filename_component(root ${CMAKE_CURRENT_LIST_DIR}/../.. ABSOLUTE)

if(NOT TARGET attn_run_attention)
  project(attn-run-gpu LANGUAGES CXX)
  set(CMAKE_BUILD_TYPE Release)
  set(ATTN_RUN_CUDA ON CACHE STRING "")
  include(${root}/cmake/compiler.cmake)
  find_package(OpenMP REQUIRED COMPONENTS CXX)

  add_library(attn_run_attention STATIC ${root}/src/base/team.cpp)
  target_include_directories(attn_run_attention PUBLIC ${root}/include)
  target_link_libraries(attn_run_attention PRIVATE OpenMP::OpenMP_CXX)
  include(${root}/src/attention/cuda/backend.cmake)
  add_subdirectory(${root}/tests/attention/suite suite)
endif()

add_executable(attn-run-gpu bench.cpp main.cpp)
target_include_directories(attn-run-gpu PRIVATE ${root}/src ${root}/tests)
target_link_libraries(attn-run-gpu PRIVATE attention_suite)
