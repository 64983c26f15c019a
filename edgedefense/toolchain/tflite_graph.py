"""A TFLite flatbuffer as objects that passes can edit."""

import copy
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.python.schema_util import get_builtin_code_from_operator_code
from tensorflow.lite.tools import flatbuffer_utils

Code = schema.BuiltinOperator
Operator: TypeAlias = schema.OperatorT


class Graph:
    def __init__(self, flatbuffer: bytes) -> None:
        self.model = flatbuffer_utils.convert_bytearray_to_object(flatbuffer)
        self.main = self.model.subgraphs[0]
        self.tensors: list[schema.TensorT] = self.main.tensors
        self.operators: list[Operator] = self.main.operators
        for operator in self.operators:
            operator.inputs = [int(tensor) for tensor in operator.inputs]
            operator.outputs = [int(tensor) for tensor in operator.outputs]
        self.input = int(self.main.inputs[0])
        self.outputs = [int(tensor) for tensor in self.main.outputs]

    @property
    def output(self) -> int:
        return self.outputs[0]

    def to_bytes(self) -> bytes:
        """Serialised without the tensors and data that edits left unused."""
        model = copy.deepcopy(self.model)
        main = model.subgraphs[0]
        main.operators = copy.deepcopy(self.operators)
        used = sorted({t for op in main.operators for t in op.inputs + op.outputs} - {-1})
        renumbered = {old: new for new, old in enumerate(used)} | {-1: -1}
        main.tensors = [main.tensors[index] for index in used]
        main.inputs = [renumbered[self.input]]
        main.outputs = [renumbered[tensor] for tensor in self.outputs]
        for operator in main.operators:
            operator.inputs = [renumbered[tensor] for tensor in operator.inputs]
            operator.outputs = [renumbered[tensor] for tensor in operator.outputs]
        holders = [*main.tensors, *(model.metadata or ())]
        for unused in set(range(len(model.buffers))) - {holder.buffer for holder in holders}:
            model.buffers[unused].data = None
        model.signatureDefs = None
        return bytes(flatbuffer_utils.convert_object_to_bytearray(model))

    def code(self, operator: Operator) -> int:
        return get_builtin_code_from_operator_code(self.model.operatorCodes[operator.opcodeIndex])

    def kind(self, operator: Operator) -> str:
        return flatbuffer_utils.opcode_to_name(self.model, operator.opcodeIndex)

    def name(self, tensor: int) -> str:
        return self.tensors[tensor].name.decode()

    def shape(self, tensor: int) -> list[int]:
        return [int(size) for size in self.tensors[tensor].shape]

    def data(self, tensor: int) -> bytes:
        """Empty unless the tensor is a constant."""
        data = self.model.buffers[self.tensors[tensor].buffer].data
        return b"" if data is None else bytes(data)

    def activations_of(self, operator: Operator) -> list[int]:
        return [tensor for tensor in operator.inputs if tensor >= 0 and not self.data(tensor)]

    def add_tensor_like(self, tensor: int, name: str, shape: Sequence[int]) -> int:
        added = copy.deepcopy(self.tensors[tensor])
        added.name, added.shape, added.shapeSignature = name.encode(), list(shape), None
        added.buffer = 0
        self.tensors.append(added)
        return len(self.tensors) - 1

    def add_integers(self, values: Sequence[object]) -> int:
        array, tensor = np.array(values, "<i4"), len(self.tensors)
        name, kind = f"integers{tensor}".encode(), schema.TensorType.INT32
        self.tensors.append(schema.TensorT(shape=list(array.shape), type=kind, name=name))
        self.set_data(tensor, array)
        return tensor

    def set_data(self, tensor: int, values: np.ndarray) -> None:
        """In a new buffer, because tensors with equal values may share the old one."""
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        self.tensors[tensor].buffer = len(self.model.buffers) - 1

    def new_operator(self, code: int, inputs: list[int], output: int) -> Operator:
        """An operator that the caller still has to place in `operators`."""
        codes = [get_builtin_code_from_operator_code(known) for known in self.model.operatorCodes]
        if code not in codes:
            codes.append(code)
            self.model.operatorCodes.append(
                schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
            )
        return Operator(opcodeIndex=codes.index(code), inputs=inputs, outputs=[output])
