# The package attn_run, which is also assembled in this build folder for the tests.
#
#   libattn_run.so   all of the program, main included, and core/
#   attn-run         nothing but a start for that main
#   _core.*.so       module.cpp
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/attn_run)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${package})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${package})
set(CMAKE_INSTALL_RPATH $ORIGIN)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_UNITY_BUILD OFF)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
set(empty ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
add_library(attn_run SHARED ${sources} $<TARGET_OBJECTS:attn-run>)
set_target_properties(attn_run PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
get_target_property(program_libraries attn-run LINK_LIBRARIES)
target_link_libraries(attn_run PRIVATE ${program_libraries})
target_include_directories(attn_run PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_options(attn_run PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)

add_executable(python_program ${empty})
set_target_properties(python_program PROPERTIES OUTPUT_NAME attn-run)
target_link_libraries(python_program PRIVATE attn_run)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS module.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(_core PRIVATE ATTN_RUN_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE attn_run spdlog::spdlog nlohmann_json::nlohmann_json)
set(targets attn_run python_program _core)

# auditwheel bundles only libraries that are linked. So each that we load on demand gets an empty library that
# links it, and SharedLibrary opens that.
get_property(on_demand GLOBAL PROPERTY ATTN_RUN_ON_DEMAND)
list(REMOVE_DUPLICATES on_demand)
foreach(library IN LISTS on_demand)
  attn_run_soname(${library} soname)
  add_library(needs-${soname} MODULE ${empty})
  set_target_properties(needs-${soname} PROPERTIES PREFIX "" SUFFIX "")
  target_link_libraries(needs-${soname} PRIVATE -Wl,--no-as-needed ${library})
  list(APPEND targets needs-${soname})
endforeach()
add_custom_target(python_package DEPENDS ${targets})

file(GLOB files CONFIGURE_DEPENDS attn_run/*.py attn_run/*.pyi attn_run/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS files ITEMS ${PROJECT_SOURCE_DIR}/models/tiny.bin)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS ${targets} DESTINATION attn_run COMPONENT python)
  install(FILES ${PROJECT_SOURCE_DIR}/models/tiny.bin DESTINATION attn_run COMPONENT python)
  install(PROGRAMS launch.py RENAME attn-run DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
