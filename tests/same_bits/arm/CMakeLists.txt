# same_bits for 64-bit Arm, built on another machine. Every library that it needs is used as headers alone,
# so the build machine's own serve. The linker drops the few functions that need more.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_BUILD_TYPE Release)
project(same_bits LANGUAGES CXX)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
set(src ${PROJECT_SOURCE_DIR}/src)
include(${PROJECT_SOURCE_DIR}/cmake/compiler.cmake)
add_compile_options(-fopenmp -ffunction-sections -idirafter /usr/include)
add_compile_definitions(FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL XXH_INLINE_ALL)
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/tests)
add_library(hwy::hwy INTERFACE IMPORTED)

file(GLOB sources CONFIGURE_DEPENDS ${src}/attention/*.cpp ${src}/kernels/*.cpp ${src}/model/*.cpp)
foreach(name codes error hash math memory team tensor)
  list(APPEND sources ${src}/base/${name}.cpp)
endforeach()
add_library(attn_run_kernels STATIC ${sources} ${src}/attention/cuda/no_cuda.cpp)
include(${src}/kernels/targets.cmake)

add_executable(same_bits ../main.cpp)
target_link_libraries(same_bits PRIVATE attn_run_kernels)
target_link_options(same_bits PRIVATE -fopenmp -static -Wl,--gc-sections)
