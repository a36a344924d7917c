# One library per folder. USES names the folders that it may include, with all that they reach.
function(attn_run_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(TRANSFORM arg_USES PREPEND attn_run_)
  add_library(attn_run_${name} STATIC ${sources})
  target_include_directories(attn_run_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(attn_run_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
endfunction()

attn_run_folder(base LIBRARIES OpenMP::OpenMP_CXX PkgConfig::utf8proc PkgConfig::xxhash)
target_link_libraries(attn_run_base PUBLIC nlohmann_json::nlohmann_json spdlog::spdlog)
