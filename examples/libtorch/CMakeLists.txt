# Two libtorch programs that use fusee, and link no Python. From the repository's root:
#
#   prefix=$(.venv/bin/python -c 'import fusee; print(fusee.cmake_prefix_path)')
#   cmake -S examples/libtorch -B build/example -DCMAKE_PREFIX_PATH="$prefix"
#   cmake --build build/example && build/example/example
#   .venv/bin/python examples/libtorch/save_classifier.py classifier.fusee && build/example/serve classifier.fusee

cmake_minimum_required(VERSION 3.25)
project(fusee_example LANGUAGES CXX)

find_package(fusee REQUIRED)

add_executable(example main.cpp int8.cpp state.cpp train.cpp)
target_link_libraries(example PRIVATE fusee::fusee)
# libtorch's headers take most of the time, so they are compiled once.
set_target_properties(example PROPERTIES UNITY_BUILD ON)

add_executable(serve serve.cpp)
target_link_libraries(serve PRIVATE fusee::fusee)
