# The project in the manual of 0.3.0, which must go on working.
cmake_minimum_required(VERSION 3.16)
project(check C)
find_package(equihash 0.3 REQUIRED)
add_executable(check check.c)
target_link_libraries(check equihash::equihash)
