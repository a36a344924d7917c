# The libraries are static, so a program that links them needs what they were built on.
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/attn-run-targets.cmake)
