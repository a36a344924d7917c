cmake_minimum_required(VERSION 3.22)
project(attn-run-example LANGUAGES CXX)

find_package(attn-run 0.2 REQUIRED)
add_executable(look look.cpp)
target_link_libraries(look PRIVATE attn_run::engine)
