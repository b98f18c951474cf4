cmake_minimum_required(VERSION 3.18)
project(path CXX CUDA)
add_library(path STATIC ../cuda/path.cu)
target_compile_definitions(path PRIVATE PATH=3)
