// What PyTorch is doing on this thread, besides computing. PyTorch must have been imported.
#pragma once

#include "python/native/object.h"

namespace nj::python {

// Whether a mode, a tracer or forward-mode AD wants to see each operator. Asking about torch.func
// is slow, and needless: the tensors that it follows have no memory, and so no kernel takes them.
bool is_torch_watched();

bool is_grad_enabled();
bool is_autocast_enabled();

// Whether calling a module does more than its class's forward().
bool has_hooks(PyObject* module);

// Whether it is a tensor or a parameter, and of no subclass.
bool is_plain_tensor(PyObject* object);

bool is_meta(PyObject* tensor);
bool requires_grad(PyObject* tensor);

// Tells autograd that the tensors in a tuple were overwritten.
void note_written(PyObject* tensors);

}  // namespace nj::python
