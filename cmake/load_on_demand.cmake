# Gives `target` the headers of an imported `library` without linking it, and defines `macro` as the name
# that dlopen finds it by.
function(attn_run_load_on_demand target library macro)
  get_target_property(file ${library} LOCATION)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${file} OUTPUT_VARIABLE headers)
  if(NOT headers MATCHES "SONAME +([^ \n]+)")
    message(FATAL_ERROR "${library} must be a shared library, but ${file} has no soname")
  endif()
  target_compile_definitions(${target} PRIVATE ${macro}="${CMAKE_MATCH_1}")
  target_include_directories(${target} SYSTEM PRIVATE $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
endfunction()
