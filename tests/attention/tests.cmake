add_library(attention_suite STATIC attention/suite/cases.cpp attention/suite/trial.cpp)
target_link_libraries(attention_suite PUBLIC attn_run_attention)
attn_run_tests(attention LIBRARIES attention_suite)
