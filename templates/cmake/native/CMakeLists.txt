# An ordinary CMake project. Under Cargo, cudagen gives it the toolkit and the architectures.
cmake_minimum_required(VERSION 3.18)
project(ops LANGUAGES CXX CUDA)

add_library(ops STATIC src/saxpy.cu)
target_include_directories(ops PUBLIC include)
target_compile_features(ops PUBLIC cxx_std_17 PRIVATE cuda_std_17)
