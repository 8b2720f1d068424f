# Compiler and linker settings for every target of this project.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

# libtorch was built with it, and it changes the layout of at::RecordFunction.
add_compile_definitions(NDEBUG)
# Constants are folded on the host, and must round as the generated kernels do: no contraction into FMAs.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-semantic-interposition)
# Clang blames each std::stable_sort for what libstdc++ 12 calls in it.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>")
# Error messages name source files, and a wheel must hold no path of the machine that built it. The last match wins.
add_compile_options("-fmacro-prefix-map=${PROJECT_SOURCE_DIR}=fusee" "-fmacro-prefix-map=${FUSEE_TORCH_DIR}=torch")
add_link_options(LINKER:--as-needed,--gc-sections)

find_program(FUSEE_CCACHE ccache)
if(FUSEE_CCACHE)
  # What ccache needs before it will cache a file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${FUSEE_CCACHE}")
  add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>"
                      "$<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>")
endif()

# Unoptimised, so that no access is removed before it is checked. Only the tests and the fuzzers link in these builds.
if(FUSEE_SANITIZER STREQUAL "address")
  # The check of a function's type reads a mark before its code, which generated kernels lack.
  set(sanitizer_flags -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=function -fno-sanitize-recover=all)
elseif(FUSEE_SANITIZER STREQUAL "thread")
  set(sanitizer_flags -fsanitize=thread)
elseif(FUSEE_SANITIZER)
  message(FATAL_ERROR "FUSEE_SANITIZER is '${FUSEE_SANITIZER}', and must be 'address', 'thread' or empty.")
endif()
if(FUSEE_SANITIZER)
  add_compile_options(${sanitizer_flags} -O0 -gline-tables-only)
  add_link_options(${sanitizer_flags})
endif()
