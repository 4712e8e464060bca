"""Turns an ONNX model into our graph, for given input shapes."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tuner.base.errors import InputError, InputTypeError, Unsupported
from tuner.model import build
from tuner.model.graph import Constant, Graph, Input, Value, named
from tuner.model.onnx_ops import OPERATORS
from tuner.model.onnx_ops.node import Node, schema_of
from tuner.model.source import converting
from tuner.spec.dtypes import DTYPES

_Scope = MutableMapping[ir.Value, Value]
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
# What shapes, indices and weights are computed with. Other layers stay ours: ONNX's reference gets
# some forms of Softmax, pooling, ConvTranspose and the recurrent layers wrong.
_FOLDED = ("Reduce", "Arg", "Cum", "TopK", "Gather", "Scatter", "Slice", "MatMul", "Gemm", "Einsum")
_MOST_FOLDED = 1 << 22  # elements that ONNX's reference implementation takes, if a kernel could too


def unsupported_operators(model: ir.Model) -> list[str]:
    """Name the operators that would have to run on the device, and cannot."""
    varying = set(model.graph.inputs)
    missing = set()
    for node in ir.traversal.RecursiveGraphIterator(model.graph):
        has_body = any(one.type == ir.AttributeType.GRAPH for one in node.attributes.values())
        schema = schema_of(node.domain, node.op_type, model.opset_imports.get(node.domain, 1))
        is_constant = schema and varying.isdisjoint(node.inputs) and not has_body
        if is_constant and not node.op_type.startswith(_RANDOM):
            continue
        varying.update(() if node.op_type in ("Shape", "Size") else node.outputs)
        is_function = schema and (schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]
        is_known = (node.domain, node.op_type) in (*OPERATORS, ("", "If"))
        if not is_known and (not is_function or node.op_type.startswith(_RANDOM)):
            missing.add(f"{node.domain}.{node.op_type}".lstrip("."))
    return sorted(missing)


def to_graph(model: ir.Model, inputs: Mapping[str, Value]) -> Graph:
    """Raises `NeedsValue` if a shape depends on the elements of a tensor that is no constant."""
    scope: _Scope = {value: inputs[str(value.name)] for value in model.graph.inputs}
    results = _convert(model.graph, scope, model.opset_imports, {})
    outputs = {
        str(value.name): result for value, result in zip(model.graph.outputs, results, strict=True)
    }
    return Graph({name: x for name, x in inputs.items() if isinstance(x, Input)}, outputs)


def _convert(
    body: ir.Graph | ir.Function,
    scope: _Scope,
    opsets: Mapping[str, int],
    bound: Mapping[str, ir.Attr],
) -> list[Value]:
    """`bound` are the attributes of the node whose function this is."""
    for value in body.initializers.values() if isinstance(body, ir.Graph) else ():
        assert value.const_value is not None
        if "constant" not in value.meta:  # one for all input shapes
            value.meta["constant"] = build.constant(value.const_value.numpy())
        scope[value] = named(value.meta["constant"], str(value.name))
    for source in body:
        name = source.name or source.outputs[0].name or ""
        wanted = [bool(value.uses()) or value.is_graph_output() for value in source.outputs]
        inputs = [None if value is None else scope.get(value) for value in source.inputs]
        opset, attributes = opsets.get(source.domain, 1), dict(_attributes(source, bound))
        memo = source.meta.setdefault("memo", {})
        node = Node(source.domain, source.op_type, opset, inputs, attributes, wanted, memo)
        with converting(source.op_type, name):
            results = _branch(node, scope, opsets) if source.op_type == "If" else _results(node)
            for index, value in enumerate(source.outputs):
                if (result := results[index] if index < len(results) else None) is not None:
                    scope[value] = named(result, name)
                elif wanted[index]:
                    raise Unsupported(f"its output {index} is not supported")
    return [scope[value] for value in body.outputs]


def _attributes(node: ir.Node, bound: Mapping[str, ir.Attr]) -> Iterator[tuple[str, ir.Attr]]:
    for name, attribute in node.attributes.items():
        if not attribute.is_ref():
            yield name, attribute
        elif given := bound.get(str(attribute.ref_attr_name)):
            yield name, ir.Attr(name, given.type, given.value)


def _branch(node: Node, scope: _Scope, opsets: Mapping[str, int]) -> Sequence[Value]:
    branch = node.attribute("then_branch" if np.asarray(node.constant(0)).item() else "else_branch")
    return _convert(branch, ChainMap({}, scope), opsets, {})


def _results(node: Node) -> Sequence[Value | None]:
    """A node with constant inputs goes to ONNX's reference, if it is folded or we refuse it."""
    inputs = [value for value in node.given if value is not None]
    constants = [value.data for value in inputs if isinstance(value, Constant)]
    if len(constants) < len(inputs) or not node.schema or node.op_type.startswith(_RANDOM):
        return _lowered(node)
    if (node.domain, node.op_type) in OPERATORS:
        with suppress(Unsupported, InputTypeError):
            results = _lowered(node)
            if not _is_folded(node, inputs, [*filter(None, results)]):
                return results
    return _evaluated(node, constants)


def _is_folded(node: Node, inputs: Sequence[Value], results: Sequence[Value]) -> bool:
    """Say whether to compute now what our own operator would compute at every run."""
    return (
        (node.op_type.startswith(_FOLDED) or (node.op_type == "Resize" and node.opset >= 11))
        and not all(isinstance(x, Constant) for x in results)
        and max(x.size for x in (*inputs, *results)) <= _MOST_FOLDED
    )


def _lowered(node: Node) -> Sequence[Value | None]:
    _require_dtypes(() if node.op_type == "GatherBlockQuantized" else node.given)
    if (operator := OPERATORS.get((node.domain, node.op_type))) is None:
        return _expanded(node, "it is not supported")
    try:
        given = operator(node)
    except (Unsupported, InputTypeError) as error:
        return _expanded(node, str(error))
    results = [given] if isinstance(given, Value) else given
    lacking = [i for i, wanted in enumerate(node.wanted) if wanted and not any(results[i : i + 1])]
    if unread := [*node.unread(), *(f"output {index}" for index in lacking)]:
        return _expanded(node, f"its {unread[0]} is not supported")
    return results


def _expanded(node: Node, refusal: str) -> Sequence[Value | None]:
    """Convert an operator as the function of others that ONNX defines it as, if there is one."""
    schema: Any = node.schema
    fixed = getattr(schema, "function_opset_versions", [])
    versions = fixed or getattr(schema, "context_dependent_function_opset_versions", [])
    version = max((v for v in versions if v <= node.opset), default=min(versions, default=0))
    proto = onnx.FunctionProto()
    if fixed:
        proto.ParseFromString(schema.get_function_with_opset_version(version))
    elif versions:
        types = [_type_of(value).SerializeToString() for value in node.given]
        request = (version, _proto(node).SerializeToString(), types)
        proto.ParseFromString(schema.get_context_dependent_function_with_opset_version(*request))
    if not proto.node:
        raise Unsupported(refusal)
    names, made = [*proto.output], {name for one in proto.node for name in one.output}
    proto.output[:] = [name for name in names if name in made]  # it omits those that the node lacks
    function = ir.serde.deserialize_function(proto)
    scope = {
        value: given for value, given in zip(function.inputs, node.given, strict=False) if given
    }
    defaults = (one.default_value for one in schema.attributes.values() if one.default_value.type)
    bound = {one.name: ir.serde.deserialize_attribute(one) for one in defaults} | {
        **node.attributes
    }
    results = _convert(function, scope, function.opset_imports, bound)
    return [results[[*proto.output].index(name)] if name in made else None for name in names]


class GatherElements(OpRun):
    """Before onnx 1.24 the reference's own fails on long axes, such as BERT's positions."""

    def _run(self, data: NDArray[Any], indices: NDArray[Any], axis: int = 0) -> tuple[Any]:
        places: list[NDArray[Any]] = [*np.indices(indices.shape, sparse=True)]
        places[axis] = indices
        return (data[*places],)


def _evaluated(node: Node, constants: Sequence[NDArray[Any]]) -> Sequence[Value]:
    node.wanted = [True] * len(node.wanted)
    proto, port = _proto(node), helper.make_empty_tensor_value_info
    names = [name for name in proto.input if name]
    graph = helper.make_graph([proto], "", [*map(port, names)], [*map(port, proto.output)])
    try:
        evaluator = ReferenceEvaluator(graph, {node.domain: node.opset}, new_ops=[GatherElements])
        results: Any = evaluator.run(None, dict(zip(names, constants, strict=True)))
    except Exception as error:  # onnx's errors share no base class
        raise InputError(f"its constant inputs give no result: {error!s:.200}") from error
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise Unsupported("sequences and optionals are not supported")
    return [*map(build.constant, results)]


def _proto(node: Node) -> onnx.NodeProto:
    inputs = [f"x{index}" if value else "" for index, value in enumerate(node.given)]
    outputs = [
        f"y{index}" if wanted or not index else "" for index, wanted in enumerate(node.wanted)
    ]
    proto = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
    proto.attribute.extend(map(ir.serde.serialize_attribute, node.attributes.values()))
    return proto


def _type_of(value: Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _require_dtypes(values: Iterable[Value | None]) -> None:
    for value in values:
        if value is not None and value.dtype.name not in DTYPES:
            raise Unsupported(f"the element type {value.dtype} is not supported")
