# The name that dlopen finds an imported `library` by.
function(attn_run_soname library result)
  get_target_property(file ${library} LOCATION)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${file} OUTPUT_VARIABLE headers)
  if(NOT headers MATCHES "SONAME +([^ \n]+)")
    message(FATAL_ERROR "${library} must be a shared library, but ${file} has no soname")
  endif()
  set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
endfunction()

# Gives `target` the headers of `library` without linking it, and defines `macro` as its soname.
function(attn_run_load_on_demand target library macro)
  attn_run_soname(${library} soname)
  target_compile_definitions(${target} PRIVATE ${macro}="${soname}")
  target_include_directories(${target} SYSTEM PRIVATE $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
  set_property(GLOBAL APPEND PROPERTY ATTN_RUN_ON_DEMAND ${library})
endfunction()
