#pragma once

namespace nj {

// Surrounds a call into a vendor's compiler, whose static objects exit() destroys. While one of
// these exists, exit() in another thread waits. Once it is too late for the call, the constructor
// fails with NORMJIT_UNAVAILABLE.
class ExitGuard {
 public:
  ExitGuard();
  ~ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
};

}  // namespace nj
