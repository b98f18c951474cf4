cmake_minimum_required(VERSION 3.18)
project(driven CUDA CXX)
add_library(driven host.cu)
target_compile_definitions(driven PRIVATE ENTRY=driven)
