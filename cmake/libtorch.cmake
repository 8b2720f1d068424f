# Defines fusee::libtorch, the CPU part of the libtorch in FUSEE_TORCH_DIR, and sets FUSEE_TORCH_VERSION to its version.
# find_package(Torch) is of no use here: beside a CUDA build of torch it insists on the CUDA toolkit.

file(STRINGS "${FUSEE_TORCH_DIR}/include/torch/headeronly/version.h" FUSEE_TORCH_VERSION
     REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM FUSEE_TORCH_VERSION REPLACE "[^0-9]" "")
list(JOIN FUSEE_TORCH_VERSION "." FUSEE_TORCH_VERSION)

if(TARGET fusee::libtorch)
  return()
endif()

add_library(fusee::libtorch INTERFACE IMPORTED)
target_include_directories(fusee::libtorch INTERFACE "${FUSEE_TORCH_DIR}/include"
                                                     "${FUSEE_TORCH_DIR}/include/torch/csrc/api/include")
target_link_libraries(fusee::libtorch INTERFACE "${FUSEE_TORCH_DIR}/lib/libtorch_cpu.so"
                                                "${FUSEE_TORCH_DIR}/lib/libc10.so")

# From version 18 Clang mangles some templates, such as Tensor::const_data_ptr, unlike the GCC that built libtorch.
target_compile_options(fusee::libtorch INTERFACE
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,Clang>,$<VERSION_GREATER_EQUAL:$<CXX_COMPILER_VERSION>,18>>:-fclang-abi-compat=17>")
