// What hip_runtime.cpp shares with the other libraries that host code may call.
#pragma once
#include <cstddef>

namespace emulator {

// Ends the program, or the extension's call, with the failure that has been recorded.
[[noreturn]] void stop();
// Stops if a range that starts in device memory runs past its end.
void check_range(const void* start, size_t bytes, const char* call);

}  // namespace emulator
