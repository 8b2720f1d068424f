cmake_minimum_required(VERSION 3.25)
project(fusee LANGUAGES NONE)

option(FUSEE_BUILD_TESTS "Add the target fusee_tests, which needs GoogleTest" OFF)
option(FUSEE_UNITY "Compile each folder as one unit: a first build is faster, and one after an edit slower" ON)
set(FUSEE_SANITIZER "" CACHE STRING "With Clang: 'address' (with undefined behaviour and leaks) or 'thread'")

include(cmake/dependencies.cmake)
include(cmake/toolchain.cmake)
include(cmake/unity.cmake)

add_library(fusee_llvm INTERFACE)
llvm_map_components_to_libnames(llvm_libraries orcjit passes native)
target_include_directories(fusee_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(fusee_llvm INTERFACE ${llvm_libraries})

# The library is compiled in three parts, which differ in the third-party headers that they precompile.
file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS src/kernels/*.cpp src/loops/*.cpp src/scalar/*.cpp src/sym/*.cpp)
file(GLOB_RECURSE llvm_sources CONFIGURE_DEPENDS src/codegen/*.cpp)
file(GLOB_RECURSE aten_sources CONFIGURE_DEPENDS src/*.cpp)
list(REMOVE_ITEM aten_sources ${plain_sources} ${llvm_sources})

set(std_headers <algorithm> <functional> <map> <memory> <optional> <ranges> <span> <sstream> <string> <unordered_map>
                <variant> <vector>)
set(aten_headers <ATen/core/Tensor.h> <ATen/core/dispatch/Dispatcher.h> <ATen/core/ivalue.h>)

foreach(part plain llvm aten)
  add_library(fusee_${part}_part OBJECT ${${part}_sources})
  target_include_directories(fusee_${part}_part PUBLIC include src)
  target_link_libraries(fusee_${part}_part PUBLIC fusee::libtorch)
  target_precompile_headers(fusee_${part}_part PRIVATE ${std_headers})
  if(FUSEE_UNITY)
    fusee_join_folders(fusee_${part}_part)
  endif()
  list(APPEND parts fusee_${part}_part)
endforeach()
target_link_libraries(fusee_llvm_part PRIVATE fusee_llvm)
target_link_libraries(fusee_aten_part PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_precompile_headers(fusee_llvm_part PRIVATE <llvm/IR/IRBuilder.h>)
target_precompile_headers(fusee_aten_part PRIVATE ${aten_headers})

add_library(fusee SHARED)
target_include_directories(fusee INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(fusee PUBLIC fusee::libtorch PRIVATE ${parts})
target_compile_features(fusee PUBLIC cxx_std_20)
set(export_list "${PROJECT_SOURCE_DIR}/cmake/exports.map")
# The build id is part of the key of every kernel in the disk cache.
target_link_options(fusee PRIVATE "LINKER:--version-script=${export_list}" LINKER:--no-undefined LINKER:--build-id=sha1)
set_target_properties(fusee PROPERTIES LINK_DEPENDS "${export_list}" INSTALL_RPATH "$ORIGIN/../../torch/lib")

# pybind11 is the copy among torch's headers, so the two always agree on its ABI.
file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS python/*.cpp)
Python_add_library(_core MODULE WITH_SOABI ${binding_sources})
target_include_directories(_core PRIVATE python src)
target_link_libraries(_core PRIVATE fusee "${FUSEE_TORCH_DIR}/lib/libtorch_python.so")
target_precompile_headers(_core PRIVATE <pybind11/pybind11.h> <pybind11/stl.h> ${std_headers} ${aten_headers}
                                        <torch/csrc/autograd/python_variable.h>)
set_target_properties(_core PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../torch/lib")
fusee_join_folders(_core) # Always: with pybind11's templates, a file costs nearly as much as its folder.

if(FUSEE_BUILD_TESTS)
  include(cmake/tests.cmake)
endif()

include(cmake/install.cmake)
