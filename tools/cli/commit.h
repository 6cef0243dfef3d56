// The build generates the definition, with cmake/Commit.cmake.
#pragma once

namespace nj::cli {

// The start of the commit's hash, followed by "-dirty" if files were changed; or "unknown".
const char* source_commit();

}  // namespace nj::cli
