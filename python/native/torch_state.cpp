#include "python/native/torch_state.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <vector>

#include "python/native/helper_type.h"

namespace nj::python {
namespace {

// Like the extension's other static references, these are never released.
struct Torch {
  PyObject* tensor = nullptr;
  PyObject* parameter = nullptr;
  PyObject* count_dispatch_modes = nullptr;
  PyObject* is_tracing = nullptr;
  PyObject* is_any_autocast_enabled = nullptr;
  PyObject* has_function_mode = nullptr;
  PyObject* is_grad_enabled = nullptr;
  PyObject* increment_version = nullptr;
  PyObject* forward_ad_members = nullptr;
  PyObject* current_level = nullptr;
  PyObject* is_meta = nullptr;
  PyObject* requires_grad = nullptr;
  std::array<PyObject*, 2> global_hooks = {};
  std::array<PyObject*, 2> global_backward_hooks = {};
  std::array<PyObject*, 4> hook_members = {};  // Each is absent, None or empty if there is no hook.
  std::array<PyObject*, 2> backward_hook_members = {};
};

Torch find_torch() {
  const auto function = [](const char* name) { return import_from("torch._C", name).release(); };
  const auto text = [](const char* name) { return intern(name).release(); };
  const auto hooks = [](const char* name) {
    return import_from("torch.nn.modules.module", name).release();
  };
  return {.tensor = import_from("torch", "Tensor").release(),
          .parameter = import_from("torch.nn", "Parameter").release(),
          .count_dispatch_modes = function("_len_torch_dispatch_stack"),
          .is_tracing = function("_is_tracing"),
          .is_any_autocast_enabled = function("_is_any_autocast_enabled"),
          .has_function_mode = function("_is_torch_function_mode_enabled"),
          .is_grad_enabled = function("is_grad_enabled"),
          .increment_version = function("_increment_version"),
          .forward_ad_members = import_from("torch.autograd.forward_ad", "__dict__").release(),
          .current_level = text("_current_level"),
          .is_meta = text("is_meta"),
          .requires_grad = text("requires_grad"),
          .global_hooks = {hooks("_global_forward_hooks"), hooks("_global_forward_pre_hooks")},
          .global_backward_hooks = {hooks("_global_backward_hooks"),
                                    hooks("_global_backward_pre_hooks")},
          .hook_members = {text("_forward_hooks"), text("_forward_pre_hooks"), text("forward"),
                           text("_compiled_call_impl")},
          .backward_hook_members = {text("_backward_hooks"), text("_backward_pre_hooks")}};
}

const Torch& torch() {
  static Torch found;  // An import may release the GIL, so must not hold a static's lock.
  if (found.tensor == nullptr) {
    found = find_torch();
  }
  return found;
}

bool says_yes(PyObject* function) {
  return check_result(PyObject_IsTrue(Object::take(PyObject_CallNoArgs(function)))) != 0;
}

// The dispatch keys that a thread has switched on, and off. Only their equality matters here.
using DispatchKeys = std::array<uint64_t, 2>;

// c10::impl::raw_local_dispatch_key_set of this thread; null if PyTorch has none.
const DispatchKeys* find_dispatch_keys() {
  void* library = dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD);
  void* keys =
      library == nullptr ? nullptr : dlsym(library, "_ZN3c104impl26raw_local_dispatch_key_setE");
  return static_cast<const DispatchKeys*>(keys);
}

// What works by switching dispatch keys.
struct Dispatching {
  bool is_tracing = false;
  bool is_autocast = false;
};

// Asking is slow with cold caches, so the answers are remembered for each state of the keys.
Dispatching dispatching() {
  static auto& known = *new std::vector<std::pair<DispatchKeys, Dispatching>>();
  thread_local const DispatchKeys* const kKeys = find_dispatch_keys();
  for (const auto& [keys, answers] : known) {
    if (kKeys != nullptr && keys == *kKeys) {
      return answers;
    }
  }
  const Dispatching answers = {.is_tracing = says_yes(torch().is_tracing),
                               .is_autocast = says_yes(torch().is_any_autocast_enabled)};
  if (kKeys != nullptr) {
    known.emplace_back(*kKeys, answers);
  }
  return answers;
}

}  // namespace

bool is_torch_watched() {
  const Torch& found = torch();
  return dispatching().is_tracing || says_yes(found.count_dispatch_modes) ||
         says_yes(found.has_function_mode) ||
         read_integer(
             Object::take(PyObject_GetItem(found.forward_ad_members, found.current_level))) >= 0;
}

bool is_grad_enabled() {
  return says_yes(torch().is_grad_enabled);
}

bool is_autocast_enabled() {
  return dispatching().is_autocast;
}

bool has_hooks(PyObject* module) {
  const auto is_set = [](PyObject* value) {
    return value != nullptr && check_result(PyObject_IsTrue(value)) != 0;
  };
  const Object members = Object::take(PyObject_GenericGetDict(module, nullptr));
  const auto is_set_here = [&](PyObject* name) { return is_set(PyDict_GetItem(members, name)); };
  const Torch& found = torch();
  if (std::ranges::any_of(found.global_hooks, is_set) ||
      std::ranges::any_of(found.hook_members, is_set_here)) {
    return true;
  }
  return is_grad_enabled() && (std::ranges::any_of(found.global_backward_hooks, is_set) ||
                               std::ranges::any_of(found.backward_hook_members, is_set_here));
}

bool is_plain_tensor(PyObject* object) {
  const auto* type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  return type == torch().tensor || type == torch().parameter;
}

bool is_meta(PyObject* tensor) {
  return Object::take(PyObject_GetAttr(tensor, torch().is_meta)) == Py_True;
}

bool requires_grad(PyObject* tensor) {
  return Object::take(PyObject_GetAttr(tensor, torch().requires_grad)) == Py_True;
}

void note_written(PyObject* tensors) {
  call(torch().increment_version, tensors);
}

}  // namespace nj::python
