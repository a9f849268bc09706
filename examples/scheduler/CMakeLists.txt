cmake_minimum_required(VERSION 3.16)
project(scheduler CXX)

find_package(tensorplan 0.1 REQUIRED)

add_executable(scheduler scheduler.cpp)
target_link_libraries(scheduler PRIVATE tensorplan::tensorplan)

add_executable(scheduler_static scheduler.cpp)
target_link_libraries(scheduler_static PRIVATE tensorplan::static)
