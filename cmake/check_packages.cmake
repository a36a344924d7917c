# pip cannot install system packages, and CMake would stop at the first that it misses. This names them all.
option(ATTN_RUN_CHECK_PACKAGES "On Debian and Ubuntu, check for the packages that the build needs" ON)
find_program(DPKG_QUERY dpkg-query)
if(NOT ATTN_RUN_CHECK_PACKAGES OR NOT DPKG_QUERY)
  return()
endif()

execute_process(COMMAND bash -c [[source scripts/setup.sh && missing_packages "${build_packages[@]}"]]
                WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_VARIABLE missing)
string(REGEX MATCHALL "[^\n]+" missing "${missing}")
list(REMOVE_ITEM missing cmake ninja-build ccache ca-certificates)  # pip brings them, or they are optional
if(Python_INCLUDE_DIR AND NOT EXISTS ${Python_INCLUDE_DIR}/Python.h)
  list(APPEND missing python3-dev)
endif()
if(missing)
  list(JOIN missing " " names)
  message(FATAL_ERROR "attn-run is built on system packages, and some are missing. Install them, then run pip again:\n"
                      "  sudo apt-get install ${names}\n"
                      "If you have them from elsewhere, give pip -C cmake.define.ATTN_RUN_CHECK_PACKAGES=OFF.")
endif()
