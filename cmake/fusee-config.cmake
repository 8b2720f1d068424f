# find_package(fusee) defines fusee::fusee, which brings libtorch's CPU headers and libraries with it.
# It uses the torch package that is installed beside fusee's, unless FUSEE_TORCH_DIR names another.

if(NOT FUSEE_TORCH_DIR)
  get_filename_component(FUSEE_TORCH_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../../torch" ABSOLUTE)
endif()
if(NOT EXISTS "${FUSEE_TORCH_DIR}/lib/libtorch_cpu.so")
  set(fusee_FOUND FALSE)
  set(fusee_NOT_FOUND_MESSAGE "There is no libtorch in ${FUSEE_TORCH_DIR}. Set FUSEE_TORCH_DIR to its folder.")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/libtorch.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/fusee-targets.cmake")
