file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(attn-run ${sources})
target_link_libraries(attn-run PRIVATE attn_run_batch attn_run_convert attn_run_server CLI11::CLI11 ${CMAKE_DL_LIBS})
attn_run_load_on_demand(attn-run libedit ATTN_RUN_EDIT_SONAME)

set(data_folder ${CMAKE_INSTALL_FULL_DATADIR}/attn-run)
file(RELATIVE_PATH data_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${data_folder})
target_compile_definitions(attn-run PRIVATE ATTN_RUN_VERSION="${PROJECT_VERSION}"
                           ATTN_RUN_DESCRIPTION="${PROJECT_DESCRIPTION}"
                           ATTN_RUN_DATA_FROM_PROGRAM="${data_from_program}")
# Nothing here is hot, and this halves the time to compile it.
if(ATTN_RUN_SANITIZE)
  target_compile_options(attn-run PRIVATE -O0)
else()
  target_compile_options(attn-run PRIVATE -O1)
endif()

# The default model. The program looks for it beside itself, then in the data folder.
set(bundled_model ${PROJECT_SOURCE_DIR}/models/tiny.bin)
configure_file(${bundled_model} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} COPYONLY)

install(TARGETS attn-run)
install(FILES ${bundled_model} DESTINATION ${CMAKE_INSTALL_DATADIR}/attn-run)

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET attn-run POST_BUILD COMMAND attn-run manual > attn-run.1
                     COMMAND attn-run manual --completion > completion.bash)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/attn-run.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/completion.bash RENAME attn-run
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()
