cmake_minimum_required(VERSION 3.22)
project(attn-run VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Run small transformers fast on a CPU, and see where they look")

option(ATTN_RUN_TESTS "Build the tests" ON)
option(ATTN_RUN_WERROR "Treat compiler warnings as errors" $ENV{ATTN_RUN_WERROR})
set(ATTN_RUN_SANITIZE "" CACHE STRING "What to pass to -fsanitize, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/embed_page.cmake)
include(cmake/load_on_demand.cmake)

add_subdirectory(src)
include(cmake/package.cmake)
if(ATTN_RUN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
