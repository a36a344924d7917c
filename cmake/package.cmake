# What is installed beside the program, and the packages that CPack makes of it all.
include(CMakePackageConfigHelpers)

install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
install(FILES models/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/models)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/attn-run)
write_basic_package_version_file(attn-run-config-version.cmake COMPATIBILITY SameMinorVersion)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT attn-run-targets NAMESPACE attn_run:: DESTINATION ${package_folder})
install(FILES cmake/attn-run-config.cmake cmake/dependencies.cmake ${PROJECT_BINARY_DIR}/attn-run-config-version.cmake
        DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "attn-run maintainers")
set(CPACK_PACKAGE_FILE_NAME attn-run-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are opened only for a download, a conversation or a page, so no tool finds them in the program.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, libcurl4 | libcurl3-gnutls, libedit2, libssl3")
include(CPack)
