add_library(attention_suite STATIC cases.cpp trial.cpp)
target_link_libraries(attention_suite PUBLIC attn_run_attention)
