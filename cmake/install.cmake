# What the Python package holds besides its Python source. The prefix is the package's folder.

install(TARGETS _core DESTINATION .)
install(TARGETS fusee EXPORT fusee-targets DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/fusee DESTINATION include)

# For Python. Unlike the headers' version, this one tells one nightly build from another.
file(STRINGS "${FUSEE_TORCH_DIR}/version.py" torch_release REGEX "^__version__ = ")
string(REGEX MATCH "[0-9][^+'\"]*" torch_release "${torch_release}")
file(CONFIGURE OUTPUT _build.py CONTENT "TORCH_VERSION = \"${torch_release}\"\n")
install(FILES "${PROJECT_BINARY_DIR}/_build.py" DESTINATION .)

# For find_package(fusee).
configure_file(cmake/fusee-config.cmake.in package/fusee-config.cmake @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/package/fusee-config.cmake" cmake/libtorch.cmake DESTINATION share/cmake/fusee)
install(EXPORT fusee-targets NAMESPACE fusee:: DESTINATION share/cmake/fusee)

include("${CMAKE_CURRENT_LIST_DIR}/licenses.cmake")
