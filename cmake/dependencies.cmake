# Finds all that the build needs, or stops with one message that says what to install.

set(missing "")
set(missing_packages "")
macro(fusee_need found what debian_package)
  if(NOT ${found})
    string(APPEND missing "\n  ${what}")
    string(APPEND missing_packages " ${debian_package}")
  endif()
endmacro()
macro(fusee_stop_if_missing)
  if(missing)
    message(FATAL_ERROR "fusee cannot be built without:${missing}\n"
                        "On Debian 12, run:\n  apt-get install${missing_packages}\n"
                        "For other systems, see docs/install.md. A wheel needs none of this.")
  endif()
endmacro()

include(CheckLanguage)
check_language(C) # LLVM's package probes for its dependencies in C.
check_language(CXX)
fusee_need(CMAKE_C_COMPILER "a C compiler (CC names one)" gcc)
fusee_need(CMAKE_CXX_COMPILER "a C++20 compiler, such as GCC 12 or Clang 19 (CXX names one)" g++)
if(missing)
  # Or a kept build folder would never look again.
  unset(CMAKE_C_COMPILER CACHE)
  unset(CMAKE_CXX_COMPILER CACHE)
endif()
fusee_stop_if_missing()
enable_language(C CXX)

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
fusee_need(Python_FOUND "Python 3.11 or newer, with its headers" python3-dev)

find_package(nlohmann_json 3.11 QUIET CONFIG)
fusee_need(nlohmann_json_FOUND "nlohmann's JSON 3.11 or newer" nlohmann-json3-dev)

# These three are linked statically, so that a wheel needs only libtorch and the C and C++ runtimes.
set(ZLIB_USE_STATIC_LIBS ON) # Set before LLVM's package, which uses the same target.
find_package(ZLIB QUIET)
fusee_need(ZLIB_FOUND "zlib, as a static library" zlib1g-dev)

find_library(FUSEE_ZSTD libzstd.a)
fusee_need(FUSEE_ZSTD "zstd, as a static library" libzstd-dev)

find_package(LLVM 19.1 QUIET CONFIG HINTS /usr/lib/llvm-19)
fusee_need(LLVM_FOUND "LLVM 19, as static libraries (LLVM_ROOT names its prefix)" llvm-19-dev)
fusee_stop_if_missing()

get_target_property(support_libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
list(TRANSFORM support_libraries REPLACE "^zstd::libzstd_shared$" "${FUSEE_ZSTD}")
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${support_libraries}")

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "from importlib.util import find_spec; print(find_spec('torch').origin)"
  OUTPUT_VARIABLE torch_init OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET torch_init PARENT_PATH FUSEE_TORCH_DIR)
include("${CMAKE_CURRENT_LIST_DIR}/libtorch.cmake")
