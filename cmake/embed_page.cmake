# A page is written as index.html, with styles and ES modules beside it, and is built into the program as one
# string. Included, this file defines the function; run as a script, it does the work.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  find_program(ESBUILD esbuild REQUIRED)

  # Adds the page in the current folder to `library`, as the `variable` that its page.h declares. Any
  # further arguments are the files that it takes from elsewhere.
  function(attn_run_embed_page library variable)
    file(GLOB files CONFIGURE_DEPENDS *.html *.css *.js ${ARGN})
    add_custom_command(
      OUTPUT page.cpp
      COMMAND ${CMAKE_COMMAND} -D ESBUILD=${ESBUILD} -D FOLDER=${CMAKE_CURRENT_SOURCE_DIR} -D VARIABLE=${variable}
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_FILE} ${files}
      COMMENT "Embedding ${variable}")
    add_library(attn_run_${variable} OBJECT page.cpp)
    target_include_directories(attn_run_${variable} PRIVATE .)
    set_target_properties(attn_run_${variable} PROPERTIES UNITY_BUILD OFF)
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:attn_run_${variable}>)
  endfunction()
  return()
endif()

cmake_minimum_required(VERSION 3.22)

# The bundle names each module by its path from the working directory, and pages are made to be shared.
execute_process(
  COMMAND ${ESBUILD} main.js --bundle --format=esm --charset=utf8 --log-level=warning
  WORKING_DIRECTORY ${FOLDER}
  OUTPUT_VARIABLE script
  COMMAND_ERROR_IS_FATAL ANY)
file(READ ${FOLDER}/index.html page)
while(page MATCHES "<link rel=\"stylesheet\" href=\"([^\"]+)\">")
  file(READ ${FOLDER}/${CMAKE_MATCH_1} style)
  string(REPLACE "${CMAKE_MATCH_0}" "<style>\n${style}</style>" page "${page}")
endwhile()
string(REPLACE " src=\"main.js\">" ">\n${script}" page "${page}")
file(WRITE page.cpp "#include \"page.h\"\n\nconstinit const std::string_view attn_run::${VARIABLE} = R\"page(${page})page\";\n")
