// What examples/10_ascend_kernel needs of aclrtc, as its manual declares it.
#pragma once

#include "acl.h"

using aclrtcProg = void*;

extern "C" {

aclError aclrtcCreateProg(aclrtcProg* program, const char* source, const char* name,
                          int header_count, const char** headers, const char** include_names);
aclError aclrtcCompileProg(aclrtcProg program, int option_count, const char** options);
aclError aclrtcGetBinDataSize(aclrtcProg program, size_t* size);
aclError aclrtcGetBinData(aclrtcProg program, char* data);
aclError aclrtcGetCompileLogSize(aclrtcProg program, size_t* size);
aclError aclrtcGetCompileLog(aclrtcProg program, char* log);
aclError aclrtcDestroyProg(aclrtcProg* program);
}
