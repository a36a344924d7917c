# Writes OUTPUT, a C++ file that holds index.html with its styles and scripts inside it.
# The modules become one, so no two of them may use the same name at their top level.
cmake_minimum_required(VERSION 3.22)

# Appends a module to the global property `script`, after those that it imports.
function(add_module name)
  get_property(added GLOBAL PROPERTY added)
  if(name IN_LIST added)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY added ${name})
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name} source)
  string(REGEX MATCHALL "from \"\\./[a-z_]+\\.js" imports "${source}")
  list(TRANSFORM imports REPLACE ".*/" "")
  foreach(import IN LISTS imports)
    add_module(${import})
  endforeach()
  string(REGEX REPLACE "import {[^}]*} from [^\n]*\n" "" source "${source}")
  set_property(GLOBAL APPEND_STRING PROPERTY script "${source}")
endfunction()

add_module(main.js)
get_property(script GLOBAL PROPERTY script)
file(READ ${CMAKE_CURRENT_LIST_DIR}/viewer.css style)
file(READ ${CMAKE_CURRENT_LIST_DIR}/index.html page)
string(REPLACE "<link rel=\"stylesheet\" href=\"viewer.css\">" "<style>\n${style}</style>" page "${page}")
string(REPLACE " src=\"main.js\">" ">\n${script}" page "${page}")
file(WRITE ${OUTPUT} "#include \"page.h\"\n\nconstinit const std::string_view attn_run::viewer_page = R\"page(${page})page\";\n")
