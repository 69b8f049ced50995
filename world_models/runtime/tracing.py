"""A torch function as an ONNX graph, recorded from one call of it.

Torch's own exporter takes many seconds a graph, and this takes milliseconds. It knows only the
operations of our models, and only a tensor's first dimension may vary.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from onnx import ModelProto, helper, numpy_helper
from torch import Tensor
from torch.overrides import TorchFunctionMode

OPSET, IR_VERSION = 20, 9
UNARY = {"relu": "Relu", "sigmoid": "Sigmoid", "abs": "Abs", "neg": "Neg", "exp": "Exp"}
UNARY |= {"sin": "Sin", "tanh": "Tanh", "sqrt": "Sqrt"}
BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "remainder": "Mod"}
BINARY |= {"floordiv": "Div", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "eq": "Equal"}
BINARY |= {"ge": "GreaterOrEqual", "matmul": "MatMul"}
REDUCTIONS = {"amax": "ReduceMax", "sum": "ReduceSum", "mean": "ReduceMean"}
RESHAPES = "view", "flatten", "unflatten", "unsqueeze", "squeeze"
CASTS = "float", "long", "detach"


def trace(function: Callable[..., Sequence[Tensor]], examples: Sequence[Tensor]) -> ModelProto:
    """What does not depend on the inputs, such as the weights, becomes a constant."""
    recorder = Recorder()
    inputs = [recorder.describe(recorder.bind(x, f"input{n}")) for n, x in enumerate(examples)]
    with torch.no_grad(), recorder:
        results = function(*examples)
    outputs = [recorder.describe(x) for x in results]
    graph = helper.make_graph(recorder.nodes, "traced", inputs, outputs, recorder.constants)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def _array(value: Any) -> np.ndarray:
    return value.detach().numpy() if isinstance(value, Tensor) else np.asarray(value)


def _type(tensor: Tensor) -> int:
    return helper.np_dtype_to_tensor_dtype(_array(tensor).dtype)


class Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: dict[Tensor, str] = {}
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        given = [x for each in args for x in (each if isinstance(each, list | tuple) else [each])]
        if not any(isinstance(x, Tensor) and x in self.names for x in given):
            return result
        name = func.__name__.removeprefix("__").removesuffix("__")
        if name in ("len", "bool", "item", "size", "setitem"):  # each would freeze the example
            raise NotImplementedError(f"'{name}' cannot be traced.")
        if name in ("chunk", "split"):
            axis = kwargs["dim"]
            outputs = [f"part{len(self.nodes)}_{n}" for n in range(len(result))]
            inputs = [self.name(args[0]), self.name([x.shape[axis] for x in result])]
            self.nodes.append(helper.make_node("Split", inputs, outputs, axis=axis))
            self.names.update(zip(result, outputs, strict=True))
        elif isinstance(result, Tensor):
            self.bind(result, self.translate(name, result, *args, **kwargs or {}))
        return result

    def bind(self, tensor: Tensor, name: str) -> Tensor:
        self.names[tensor] = name
        return tensor

    def describe(self, tensor: Tensor) -> Any:
        shape = [None, *tensor.shape[1:]]
        return helper.make_tensor_value_info(self.names[tensor], _type(tensor), shape)

    def name(self, value: Any) -> str:
        if isinstance(value, str) or (isinstance(value, Tensor) and value in self.names):
            return value if isinstance(value, str) else self.names[value]
        self.constants.append(numpy_helper.from_array(_array(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names, output = [self.name(x) for x in inputs], f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def cast(self, value: Any, dtype: torch.dtype) -> Any:
        if not isinstance(value, Tensor) or value not in self.names:
            return torch.as_tensor(value, dtype=dtype)
        return self.node("Cast", value, to=_type(value.to(dtype)))

    def translate(self, name: str, result: Tensor, x: Any, *args: Any, **options: Any) -> str:
        node = self.node
        if name in UNARY:
            return node(UNARY[name], x)
        if name in BINARY:
            dtype = result.dtype if result.is_floating_point() else torch.result_type(x, args[0])
            return node(BINARY[name], self.cast(x, dtype), self.cast(args[0], dtype))
        if name in REDUCTIONS:
            keeps = int(options.get("keepdim", False))
            return node(REDUCTIONS[name], self.cast(x, result.dtype), [args[0]], keepdims=keeps)
        if name in RESHAPES:
            return node("Reshape", x, [-1, *result.shape[1:]])
        if name in CASTS:
            return self.cast(x, result.dtype)
        match name:
            case "linear":
                rows = node("Flatten", x, axis=-1) if x.dim() > 2 else x
                rows = node("Gemm", rows, *args, transB=1)
                return node("Reshape", rows, [-1, *result.shape[1:]]) if x.dim() > 2 else rows
            case "conv2d":
                return node("Conv", x, *args[:2], strides=args[2], pads=2 * args[3])
            case "layer_norm":
                scales = options["weight"], options["bias"]
                return node("LayerNormalization", x, *scales, epsilon=options["eps"])
            case "silu":
                return node("Mul", x, node("Sigmoid", x))
            case "softmax":
                return node("Softmax", x, axis=args[0])
            case "cumsum":
                return node("CumSum", x, args[0])
            case "argmax":
                return node("ArgMax", x, axis=args[0], keepdims=0)
            case "clamp":
                limits = (options.get(key) for key in ("min", "max"))
                return node("Clip", x, *("" if y is None else np.float32(y) for y in limits))
            case "cat":
                return node("Concat", *x, axis=options["dim"])
            case "pad":  # torch lists the last axis first
                return node(
                    "Pad", x, args[0][::2] + args[0][1::2], "", ~np.arange(len(args[0]) // 2)
                )
            case "permute":
                return node("Transpose", x, perm=args)
            case "index_select":
                return node("Gather", x, args[1], axis=args[0])
            case "getitem":
                return node("Gather", x, args[0])
            case "embedding":
                return node("Gather", args[0], x)
            case "frame_max":
                rows = node("Shape", args[1], end=1)
                zeros = node("ConstantOfShape", node("Concat", rows, [x.shape[1]], axis=0))
                return node("ScatterND", zeros, node("Unsqueeze", args[0], [1]), x, reduction="max")
        raise NotImplementedError(f"'{name}' cannot be traced.")
