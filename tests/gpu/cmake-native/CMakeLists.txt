cmake_minimum_required(VERSION 3.18)
find_package(Cudagen REQUIRED)
cudagen_detect()
project(native LANGUAGES CXX CUDA)

cudagen_add_fatbin(kernels SOURCES kernels.cu DEFINITIONS STEP=2)
add_executable(native main.cu)
