add_library(fuzzed_parsers STATIC model_parsers.cpp pipeline_parser.cpp text_parsers.cpp ../loader/gguf_writer.cpp)
target_link_libraries(fuzzed_parsers PUBLIC test_support attn_run_batch attn_run_loader)

add_executable(test_fuzz_corpus replay_test.cpp)
target_link_libraries(test_fuzz_corpus PRIVATE fuzzed_parsers)
add_test(NAME fuzz_corpus COMMAND test_fuzz_corpus)
set_tests_properties(fuzz_corpus PROPERTIES LABELS quick)

if(ATTN_RUN_SANITIZE MATCHES fuzzer)
  add_executable(fuzz libfuzzer.cpp)
  target_link_libraries(fuzz PRIVATE fuzzed_parsers)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
