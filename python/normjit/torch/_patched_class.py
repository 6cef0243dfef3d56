"""Swaps a module's class for a subclass with another forward method."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch import nn
from torch.compiler import is_dynamo_compiling

from normjit.torch._state import untraced
from normjit.torch._substitute import COMPILED, Counts

# Takes the original class, and returns the methods that its subclass overrides.
MakeMethods = Callable[[Any], dict[str, Callable[..., Any]]]


class Patched(nn.Module):
    """The first base of a swapped module's class. The second is the class that it had."""

    _original_class: type[nn.Module]
    _make_methods: MakeMethods
    _substitute: Any

    def extra_repr(self) -> str:
        return ", ".join(filter(None, [super().extra_repr(), "patched by normjit"]))

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle cannot find this class by its name, but it can find the original.
        return _new_patched, (self._original_class, self._make_methods), self.__getstate__()  # type: ignore[no-untyped-call]


@untraced
def note_compiled(substitute: Counts) -> None:
    substitute.declined[COMPILED] += 1


def norm_methods(original: Any) -> dict[str, Callable[..., Any]]:
    @functools.wraps(original.forward)  # Tracers read its signature.
    def forward(self: Patched, /, *args: Any, **kwargs: Any) -> Any:
        substitute = self._substitute
        if is_dynamo_compiling():
            note_compiled(substitute)
        else:
            y = None if kwargs else substitute.shortcut.run(self, args)
            if y is None:
                y = substitute.try_call(self, args, kwargs)
            if y is not None:
                return substitute.record(self, *y) if type(y) is tuple else y
        return original.forward(self, *args, **kwargs)

    def call(self: Patched, /, *args: Any, **kwargs: Any) -> Any:
        # On a few rows, PyTorch's way from here to forward() takes a third as long as the rest.
        if not (is_dynamo_compiling() or kwargs) and type(self).forward is forward:
            y = self._substitute.shortcut.call(self, args)
            if y is not None:
                return self._substitute.record(self, *y) if type(y) is tuple else y
        return nn.Module.__call__(self, *args, **kwargs)

    has_own_call = original.__call__ is not nn.Module.__call__
    return {"forward": forward} if has_own_call else {"forward": forward, "__call__": call}


def attention_methods(original: Any) -> dict[str, Callable[..., Any]]:
    @functools.wraps(original.forward)
    def forward(self: Patched, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            note_compiled(self._substitute)
            return original.forward(self, *args, **kwargs)
        return self._substitute.enter(self)(self, *args, **kwargs)

    return {"forward": forward}


@functools.cache
def _patched_class(original: Any, make_methods: MakeMethods) -> type[Patched]:
    members = {
        **make_methods(original),
        "_original_class": original,
        "_make_methods": staticmethod(make_methods),
    }
    # The name stays, since transformers recognizes modules by it.
    return type(original.__name__, (Patched, original), members)


def _new_patched(original: type, make_methods: MakeMethods) -> Patched:
    return object.__new__(_patched_class(original, make_methods))


def _bound_forwards(module: nn.Module) -> list[str]:
    """The attributes in which a wrapper, such as accelerate's hook, keeps the forward method."""
    return [
        name
        for name, value in vars(module).items()
        if inspect.ismethod(value)
        and value.__self__ is module
        and value.__func__ is type(module).forward
    ]


def hides_forward(module: nn.Module) -> bool:
    """Whether calling the module might not reach its class's forward method."""
    return "forward" in vars(module) and not _bound_forwards(module)


def swap(module: nn.Module, make_methods: MakeMethods, substitute: Counts) -> None:
    vars(module)["_substitute"] = substitute
    if not isinstance(module, Patched):
        bound = _bound_forwards(module)
        original: type = type(module)
        module.__class__ = _patched_class(original, make_methods)
        for name in bound:
            vars(module)[name] = type(module).forward.__get__(module)
