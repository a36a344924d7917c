find_program(ESBUILD esbuild REQUIRED)
file(GLOB viewer_files CONFIGURE_DEPENDS *.html *.css *.js)
add_custom_command(
  OUTPUT page.cpp
  COMMAND ${CMAKE_COMMAND} -D ESBUILD=${ESBUILD} -D OUTPUT=page.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${viewer_files}
  COMMENT "Embedding the viewer")
add_library(attn_run_viewer_page OBJECT page.cpp)
target_include_directories(attn_run_viewer_page PRIVATE .)
set_target_properties(attn_run_viewer_page PROPERTIES UNITY_BUILD OFF)
target_sources(attn_run_report PRIVATE $<TARGET_OBJECTS:attn_run_viewer_page>)
