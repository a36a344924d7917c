find_package(Catch2 REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # libFuzzer has its own.
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC attn_run_base Catch2::Catch2)
target_compile_definitions(test_support PRIVATE ATTN_RUN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Test bodies spend far longer compiling than running.
target_compile_options(test_support PUBLIC -O0)

# One program per folder. Cases tagged [real] download checkpoints, and run under the label `real`.
function(attn_run_tests folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "REAL" "" "LIBRARIES")
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE test_support ${arg_LIBRARIES})
  add_test(NAME ${folder} COMMAND test_${folder} "~[real]")
  set_tests_properties(${folder} PROPERTIES LABELS quick)
  if(arg_REAL)
    add_test(NAME ${folder}_checkpoints COMMAND test_${folder} "[real]")
    set_tests_properties(${folder}_checkpoints PROPERTIES LABELS real)
  endif()
endfunction()

# The program against live transformers. `scripts/test real` makes the Python environment.
add_test(NAME reference COMMAND ${PROJECT_SOURCE_DIR}/build/venv/bin/python -m pytest tests/reference
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(reference PROPERTIES LABELS real ENVIRONMENT ATTN_RUN=${PROJECT_BINARY_DIR}/attn-run)

attn_run_tests(base)
attn_run_tests(formats LIBRARIES attn_run_formats)
attn_run_tests(jinja LIBRARIES attn_run_jinja)
attn_run_tests(prompt LIBRARIES attn_run_prompt)
attn_run_tests(schema LIBRARIES attn_run_schema)
attn_run_tests(inspect LIBRARIES attn_run_inspect attn_run_loader)
attn_run_tests(engine LIBRARIES attn_run_engine attn_run_openai)
attn_run_tests(batch LIBRARIES attn_run_batch)
attn_run_tests(report LIBRARIES attn_run_report)
attn_run_tests(hub REAL LIBRARIES attn_run_loader)
attn_run_tests(text LIBRARIES attn_run_text)
attn_run_tests(kernels LIBRARIES attn_run_model)
attn_run_tests(model LIBRARIES attn_run_model)
attn_run_tests(loader LIBRARIES attn_run_loader attn_run_inspect)
include(attention/tests.cmake)
attn_run_tests(generate LIBRARIES attn_run_convert attn_run_loader)
attn_run_tests(convert LIBRARIES attn_run_convert attn_run_loader)
attn_run_tests(e2e)
add_dependencies(test_e2e attn-run)
set_source_files_properties(support/program.cpp PROPERTIES COMPILE_DEFINITIONS
                            ATTN_RUN_PROGRAM="${PROJECT_BINARY_DIR}/attn-run")
add_subdirectory(same_bits)
add_subdirectory(fuzz)
