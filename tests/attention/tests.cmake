add_subdirectory(attention/suite)
attn_run_tests(attention LIBRARIES attention_suite)

# A test that CTest reports as skipped.
function(attn_run_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES LABELS quick SKIP_REGULAR_EXPRESSION skipped)
endfunction()

if(NOT TARGET attn_run_cuda_headers)
  attn_run_skipped_test(attention_emulated_gpu "this build has no CUDA")
  attn_run_skipped_test(attention_gpu "this build has no CUDA")
  return()
endif()

set(emulation ${CMAKE_CURRENT_LIST_DIR}/emulation)
set(sanitizers -fsanitize=address,alignment,bounds -fno-sanitize-recover=all)
add_library(emulated_driver SHARED ${emulation}/block.cpp ${emulation}/driver.cpp ${emulation}/kernels.cpp)
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY emulated_gpu)
target_include_directories(emulated_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(emulated_driver PRIVATE attn_run_cuda_headers ${CMAKE_DL_LIBS})
target_link_options(emulated_driver PRIVATE ${sanitizers})
set_source_files_properties(${emulation}/kernels.cpp PROPERTIES COMPILE_OPTIONS
                            "${sanitizers};-fno-strict-aliasing;-Wno-unknown-pragmas")

add_executable(test_attention_emulated_gpu ${emulation}/backend_test.cpp)
target_link_libraries(test_attention_emulated_gpu PRIVATE test_support attention_suite attn_run_loader)
target_link_options(test_attention_emulated_gpu PRIVATE ${sanitizers})
add_dependencies(test_attention_emulated_gpu emulated_driver)
add_test(NAME attention_emulated_gpu COMMAND test_attention_emulated_gpu)
set_tests_properties(attention_emulated_gpu PROPERTIES LABELS quick
                     ENVIRONMENT "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:emulated_driver>;CUDA_VISIBLE_DEVICES=0")

add_subdirectory(${PROJECT_SOURCE_DIR}/tools/gpu gpu)
add_test(NAME attention_gpu COMMAND attn-run-gpu check)
set_tests_properties(attention_gpu PROPERTIES LABELS quick SKIP_RETURN_CODE 77)
