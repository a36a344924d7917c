add_executable(same_bits main.cpp)
target_include_directories(same_bits PRIVATE ..)
target_link_libraries(same_bits PRIVATE attn_run_model)
add_test(NAME same_bits COMMAND same_bits)
set_tests_properties(same_bits PROPERTIES LABELS quick)

# On other CPUs, under qemu. `scripts/test emulated` installs it, and the cross compiler.
set(arm ${CMAKE_CURRENT_BINARY_DIR}/arm)
add_test(NAME build_for_arm
         COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_SOURCE_DIR}/arm ${arm} --build-noclean
                 --build-generator ${CMAKE_GENERATOR} --build-options -DATTN_RUN_WERROR=${ATTN_RUN_WERROR})
add_test(NAME arm_with_sdot COMMAND qemu-aarch64 -cpu neoverse-n1 ${arm}/same_bits neon-sdot)
add_test(NAME arm_without_sdot COMMAND qemu-aarch64 -cpu cortex-a72 ${arm}/same_bits neon portable)
set_tests_properties(build_for_arm PROPERTIES LABELS emulated FIXTURES_SETUP arm)
set_tests_properties(arm_with_sdot arm_without_sdot PROPERTIES LABELS emulated FIXTURES_REQUIRED arm)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME x86_without_avx COMMAND qemu-x86_64 -cpu Nehalem $<TARGET_FILE:same_bits> portable)
  add_test(NAME x86_without_vnni COMMAND qemu-x86_64 -cpu Haswell $<TARGET_FILE:same_bits> avx2)
  add_test(NAME program_without_avx COMMAND qemu-x86_64 -cpu Nehalem $<TARGET_FILE:attn-run> -p Once -n 2)
  set_tests_properties(x86_without_avx x86_without_vnni program_without_avx PROPERTIES LABELS emulated)
endif()
