"""A simulated GPU, for the rest of the process that calls `install`.

To Python its tensors are on "cuda", to torch's C++ they are on a PrivateUse1 backend, and their
numbers stay on the CPU. It is as strict as CUDA about mixing devices, and follows CUDA's autocast
rules. It uses private parts of torch, so it is only known to work with the pinned version.
"""

import re
import sys
import traceback
import weakref
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.optim import optimizer
from torch.overrides import TorchFunctionMode
from torch.utils import _foreach_utils, backend_registration
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _disable_current_modes,
    return_and_correct_aliasing,
)

backend_registration._setup_privateuseone_for_python_backend("sim")
aten, CPU = torch.ops.aten, torch.device("cpu")
CUDA, SIM = torch.device("cuda", 0), torch.device("sim", 0)
LIB = str(Path(__file__).parents[2] / "lib")

CROSSING = {aten.copy_, aten._to_copy, aten._pack_padded_sequence}
INDEXING = {aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_}
PRODUCTS = {aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten.mkldnn_rnn_layer}
PRODUCTS |= {torch.ops.mkldnn._linear_pointwise} if torch.backends.mkldnn.is_available() else set()
# The host must read these results, or at least their size.
WAITING = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select, aten.bincount}
WAITING |= {aten._unique2, aten.unique_dim, aten.unique_consecutive}


@dataclass
class Counts:
    """What happened since this was added to `meters`."""

    room: float | None = None  # bytes that may be in use at once; memory is only followed if given
    operations: int = 0  # on the device, views apart
    lstm_calls: int = 0  # forward ones
    places: Counter = field(default_factory=Counter)  # the waits, by line of lib
    host_places: Counter = field(default_factory=Counter)  # the CPU's matrix products, likewise
    types: set = field(default_factory=set)  # of the device's matrix products
    used: int = 0
    peak: int = 0
    overflows: int = 0

    @property
    def waits(self):
        """How often the host waited for the device."""
        return self.places.total()

    @property
    def host_products(self):
        """How many matrix products were computed on the CPU instead."""
        return self.host_places.total()

    def allocate(self, storage):
        if self.used + storage.nbytes() > self.room:
            self.overflows += 1
            errors.append(partial(torch.OutOfMemoryError, "CUDA out of memory."))
            return
        self.used += storage.nbytes()
        self.peak = max(self.peak, self.used)
        weakref.finalize(storage, self.free, storage.nbytes())

    def free(self, size):
        self.used -= size


card = SimpleNamespace(name="simulated", total_memory=16 * 2**30, major=8, minor=0)
meters, errors, libraries = [], [], []


def refuse(message):
    errors.append(partial(RuntimeError, message))


def place():
    """The line of lib that is being run."""
    frame = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_filename.startswith(LIB):
            return f"lib{frame.f_code.co_filename.removeprefix(LIB)}:{frame.f_lineno}"
    return "outside lib"


def meant_for_the_cpu():
    """A new reader finds out how to pad before it moves, and `Frozen.words` averages pieces."""
    frames = [frame.f_code for frame, _ in traceback.walk_stack(None)]
    names = [code.co_name for code in frames if code.co_filename.startswith(LIB)]
    return "_ignores_padding" in names or names[:1] == ["words"]


def wait():
    for meter in meters:
        meter.places[place()] += 1


def each(function, kind, value):
    """`function` on whatever is a `kind` in nested lists. Much faster than torch's pytrees."""
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([each(function, kind, item) for item in value])
    return value


def tensors_in(*values):
    tensors = []
    each(tensors.append, torch.Tensor, values)
    return tensors


def unwrap(value):
    return each(lambda x: x.inner, OnGpu, value)


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda = CUDA, True

    def __new__(cls, inner):
        self = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=SIM
        )
        self.inner = inner
        return self

    def __repr__(self):
        return f"OnGpu({self.inner})"

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")

    def untyped_storage(self):
        return self.inner.untyped_storage()

    def data_ptr(self):
        return self.inner.data_ptr()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = getattr(self, "_is_param", False)
        return copy

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return OnGpu(inner["inner"])

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})


def allocated(inner):
    for meter in meters:
        if meter.room is not None:
            meter.allocate(inner.untyped_storage())
    return OnGpu(inner)


def waits(op, args, kwargs, crosses):
    """Whether CUDA makes the host wait for this operation."""
    name = op.overloadpacket
    if name in (aten._to_copy, aten.copy_):
        return crosses and not (kwargs.get("non_blocking") or args[2:3] == (True,))
    if name in INDEXING:  # a mask is turned into indexes, and the host's indexes are copied
        indexes = tensors_in(args[1])
        if name is not aten.index and args[2].numel() == 1 and len(indexes) == 1:
            return not isinstance(indexes[0], OnGpu)  # one value under a mask is a masked_fill
        return any(i.dtype == torch.bool or not isinstance(i, OnGpu) for i in indexes)
    return name in WAITING or (op is aten.repeat_interleave.Tensor and "output_size" not in kwargs)


def run(op, args, kwargs):
    """Check, count and compute one operation."""
    tensors, name = tensors_in(args, *kwargs.values()), op.overloadpacket
    source, target = any(type(x) is OnGpu for x in tensors), kwargs.get("device")
    to_gpu = target.type == "sim" if target else source
    if not source and not to_gpu:
        if name in PRODUCTS and not meant_for_the_cpu():
            for meter in meters:
                meter.host_places[place()] += 1
        return op(*args, **kwargs)
    host = [x for x in tensors if type(x) is not OnGpu and x.dim()]  # 0-dim tensors may mix
    if name in INDEXING and type(args[0]) is OnGpu:  # and so may a device tensor's indexes
        host = [x for x in host if not any(x is index for index in args[1])]
    if source and host and name not in CROSSING:
        refuse(f"Expected all tensors to be on the same device, cuda:0 and cpu: {op}")
    for meter in meters:
        meter.operations += not op.is_view
        if name in PRODUCTS:
            meter.types.add(tensors[0].dtype)
    if meters and waits(op, args, kwargs, source != to_gpu or bool(host)):
        wait()
    named = {key: unwrap(value) for key, value in kwargs.items()}
    out = op(*unwrap(args), **(named | {"device": CPU} if target else named))
    if name is aten._pack_padded_sequence:
        if args[1].is_cuda:
            refuse("'lengths' argument should be a 1D CPU int64 tensor")
        return allocated(out[0]), out[1]
    if op._schema.is_mutable:
        given = {id(unwrap(x)): x for x in tensors}
        return each(lambda x: given.get(id(x), x), torch.Tensor, out)
    if op.is_view:
        return return_and_correct_aliasing(op, args, kwargs, each(OnGpu, torch.Tensor, out))
    return each(allocated, torch.Tensor, out) if to_gpu else out


class Factories(TorchDispatchMode):
    """Sees the operations that have no tensor on the device yet."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return run(op, args, kwargs or {})


class Rename(TorchFunctionMode):
    """Turns "cuda" into the simulated device, and raises the errors that `run` has noted."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        def sim(x):
            return SIM if isinstance(x, torch.device | str) and str(x).startswith("cuda") else x

        if func is torch.device or func is torch._C._nn._parse_to:
            return func(*args, **(kwargs or {}))
        out = func(*map(sim, args), **{k: sim(v) for k, v in (kwargs or {}).items()})
        if errors:  # raised only now, because raising inside a backward pass aborts the process
            error, errors[:] = errors[0], []
            raise error()
        return out


def autocast(policy, op, *args, **kwargs):
    """CUDA's rule for this operator."""
    wide = any(x.dtype == torch.float32 for x in tensors_in(args))
    low = policy.startswith("LOWER") or (policy == "PROMOTE" and not wide)
    to = torch.get_autocast_dtype("cuda") if low else torch.float32
    args = each(lambda x: x.to(to) if x.is_floating_point() else x, OnGpu, args)
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)
    with torch._C._ExcludeDispatchKeyGuard(keys):
        return op(*args, **kwargs)


class CudnnLstm(torch.autograd.Function):
    """One operation forward and one backward, which cuDNN refuses in eval mode."""

    @staticmethod
    def forward(context, compute, training, *tensors):
        with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.enable_grad():
            context.inputs = [x.inner.detach().requires_grad_() for x in tensors]
            context.outputs, context.training = compute(context.inputs), training
            outputs = [x.detach().clone() for x in context.outputs]
        for meter in meters:
            meter.operations += 1
            meter.lstm_calls += 1
        return tuple(map(allocated, outputs))

    @staticmethod
    def backward(context, *gradients):
        if not context.training and torch.backends.cudnn.enabled:
            refuse("cudnn RNN backward can only be called in training mode")
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            gradients = torch.autograd.grad(
                context.outputs, context.inputs, unwrap(gradients), retain_graph=True
            )
        for meter in meters:
            meter.operations += 1
        return None, None, *map(allocated, gradients)


def cudnn_lstm(x, *args, real=torch._VF.lstm):
    """Takes (x, batch sizes if x is packed, state, weights, settings), as `torch.lstm` does."""
    if not x.is_cuda:
        return real(x, *args)
    sizes = args[: isinstance(args[0], torch.Tensor)]
    state, weights, *settings = args[len(sizes) :]
    tensors = [x, *state, *weights]
    if not all(tensor.is_cuda for tensor in tensors):
        raise RuntimeError("Input and parameter tensors are not at the same device")
    if torch.is_autocast_enabled("cuda"):
        tensors = [tensor.to(torch.get_autocast_dtype("cuda")) for tensor in tensors]

    def compute(inner):
        # Some CPUs have no 16-bit LSTM. Mixed types are left for torch to refuse.
        dtype, mixed = inner[0].dtype, len({one.dtype for one in inner}) > 1
        x, h, c, *weights = inner if mixed or dtype.itemsize > 2 else [i.float() for i in inner]
        return [out.to(dtype) for out in real(x, *sizes, (h, c), weights, *settings)]

    return CudnnLstm.apply(compute, settings[3], *tensors)


def install():
    """From now on torch sees one GPU, which `card` describes."""
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda: card.name,
        "get_device_properties": lambda: card,
        "get_device_capability": lambda: (card.major, card.minor),
        "mem_get_info": lambda: (card.total_memory, card.total_memory),
        "is_current_stream_capturing": lambda: False,
        "max_memory_allocated": lambda: 0,
        "synchronize": wait,
    } | dict.fromkeys(("set_device", "empty_cache", "reset_peak_memory_stats"), lambda: None)
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer())
    torch.cuda.is_bf16_supported = lambda including_emulation=True: True
    torch.accelerator.current_accelerator = lambda *_, **__: CUDA
    torch.backends.mps.is_available = lambda: False
    torch._VF.lstm, torch.Tensor.pin_memory = cudnn_lstm, lambda self, *_: self
    torch.nn.RNNBase.flatten_parameters = lambda self: None
    torch.Tensor.cuda = lambda self, *_, **__: self.to(CUDA)
    optimizer._foreach_supported_types.append(OnGpu)
    _foreach_utils._foreach_supported_types.append(OnGpu)

    # CUDA's autocast lists, which differ from the CPU's, are read from the installed torch.
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    libraries.extend(torch.library.Library(space, "IMPL") for space in ("_", "aten"))
    libraries[0].fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for policy in ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE", "PROMOTE"):
        body = header.split(f"#define AT_FORALL_{policy}(_)")[1].split("\n\n")[0]
        for name, overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", body):
            op = getattr(getattr(aten, name), overload or "default")
            libraries[1].impl(op, partial(autocast, policy, op), "AutocastPrivateUse1")
    switch = torch.set_autocast_enabled

    def set_autocast_enabled(device, enabled):
        switch(device, enabled)
        if device == "cuda":
            switch("sim", enabled)

    torch.set_autocast_enabled = set_autocast_enabled
    Factories().__enter__()
    Rename().__enter__()
