# Writes OUTPUT, a C++ file that holds index.html with its styles and scripts inside it.
cmake_minimum_required(VERSION 3.22)

# The bundle names each module by its path from the working directory, and pages are made to be shared.
execute_process(
  COMMAND ${ESBUILD} main.js --bundle --format=esm --charset=utf8 --log-level=warning
  WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR}
  OUTPUT_VARIABLE script
  COMMAND_ERROR_IS_FATAL ANY)
file(READ ${CMAKE_CURRENT_LIST_DIR}/viewer.css style)
file(READ ${CMAKE_CURRENT_LIST_DIR}/index.html page)
string(REPLACE "<link rel=\"stylesheet\" href=\"viewer.css\">" "<style>\n${style}</style>" page "${page}")
string(REPLACE " src=\"main.js\">" ">\n${script}" page "${page}")
file(WRITE ${OUTPUT} "#include \"page.h\"\n\nconstinit const std::string_view attn_run::viewer_page = R\"page(${page})page\";\n")
