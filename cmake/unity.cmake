# Most of the time of a cold build goes into torch's templates, which each translation unit instantiates anew.

# Compiles the sources of `target` as one unit for each of their second-level folders, such as src/trace.
function(fusee_join_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE path)
    string(REGEX REPLACE "^[^/]+/([^/]+)/.*" "\\1" folder "${path}")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
  endforeach()
endfunction()
