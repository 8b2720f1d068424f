# The C++ tests, and the fuzzers of the sanitizer build that has libFuzzer's instrumentation.
# They link the parts and not the library, which hides its LLVM: tests of code generation must share that one copy.

find_package(GTest REQUIRED CONFIG)
file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
add_executable(fusee_tests EXCLUDE_FROM_ALL ${test_sources})
llvm_map_components_to_libnames(aarch64_libraries aarch64codegen aarch64desc aarch64info)
target_link_libraries(fusee_tests PRIVATE ${parts} ${aarch64_libraries} fusee_llvm GTest::gmock GTest::gtest_main)
target_compile_options(fusee_tests PRIVATE -O0)
target_precompile_headers(fusee_tests PRIVATE <gmock/gmock.h> <gtest/gtest.h> ${std_headers} ${aten_headers}
                                              <ATen/ATen.h>)
if(FUSEE_UNITY)
  fusee_join_folders(fusee_tests)
endif()

if(FUSEE_SANITIZER STREQUAL "thread")
  target_sources(fusee_tests PRIVATE tests/sanitizers/openmp.cpp tests/sanitizers/suppressions.cpp)
  target_link_options(fusee_tests PRIVATE LINKER:--export-dynamic-symbol=GOMP_parallel)
elseif(FUSEE_SANITIZER STREQUAL "address")
  add_custom_target(fuzzers)
  file(GLOB fuzzer_sources CONFIGURE_DEPENDS tests/fuzz/*.cpp)
  foreach(source ${fuzzer_sources})
    cmake_path(GET source STEM fuzzer)
    add_executable(${fuzzer} EXCLUDE_FROM_ALL "${source}")
    target_link_libraries(${fuzzer} PRIVATE ${parts})
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${fuzzer})
  endforeach()
endif()
