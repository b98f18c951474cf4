#include <algorithm>

extern "C" int threads_for(int count) { return std::min(count, 1024); }
