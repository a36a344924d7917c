target_sources(attn_run_attention PRIVATE ${CMAKE_CURRENT_LIST_DIR}/no_cuda.cpp)
