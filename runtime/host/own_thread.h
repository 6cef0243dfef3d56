#pragma once

#include <functional>
#include <thread>

namespace nj {

// Starts a thread named "normjit". Whatever the caller's own settings, it runs on the process's
// processors in the default floating-point mode, and leaves signals to the host's threads.
std::jthread start_own_thread(std::function<void()> body);

}  // namespace nj
