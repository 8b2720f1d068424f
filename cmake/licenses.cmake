# Installs the licences of the code that is linked or compiled in, from the packages that the build used.
# NOTICE lists them. One that is missing stops no build, as only a wheel that is passed on needs them.

function(fusee_install_license name path)
  if(NOT EXISTS "${path}")
    message(WARNING "There is no ${path}. Add licenses/${name}.txt to the package before you pass it on.")
    return()
  endif()
  file(READ "${path}" text)
  if(path MATCHES "\\.h$") # The notice is the comment above the include guard.
    string(FIND "${text}" "#ifndef" end)
    string(SUBSTRING "${text}" 0 ${end} text)
  endif()
  file(WRITE "${PROJECT_BINARY_DIR}/licenses/${name}.txt" "${text}")
  install(FILES "${PROJECT_BINARY_DIR}/licenses/${name}.txt" DESTINATION licenses)
endfunction()

fusee_install_license(LLVM /usr/share/doc/llvm-${LLVM_VERSION_MAJOR}-dev/copyright)
fusee_install_license(LLVM-BLAKE3 "${LLVM_INCLUDE_DIR}/llvm-c/blake3.h")
fusee_install_license(LLVM-ConvertUTF "${LLVM_INCLUDE_DIR}/llvm/Support/ConvertUTF.h")
fusee_install_license(LLVM-xxHash "${LLVM_INCLUDE_DIR}/llvm/Support/xxhash.h")
# LLVM's file only names these two.
fusee_install_license(Apache-2.0 /usr/share/common-licenses/Apache-2.0)
fusee_install_license(BSD-3-Clause /usr/share/common-licenses/BSD)

fusee_install_license(nlohmann-json /usr/share/doc/nlohmann-json3-dev/copyright)
fusee_install_license(zlib /usr/share/doc/zlib1g-dev/copyright)
fusee_install_license(zstd /usr/share/doc/libzstd-dev/copyright)

file(GLOB torch_licenses "${FUSEE_TORCH_DIR}-*.dist-info/licenses")
fusee_install_license(PyTorch "${torch_licenses}/LICENSE")
fusee_install_license(fmt "${torch_licenses}/third_party/fmt/LICENSE")
fusee_install_license(pybind11 "${torch_licenses}/third_party/pybind11/LICENSE")
