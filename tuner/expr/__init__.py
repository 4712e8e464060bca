"""The integer expression language of declarations."""

from tuner.expr.scalar import Scope, Undefined
from tuner.expr.syntax import Expr, Node, compose, parse

__all__ = ["Expr", "Node", "Scope", "Undefined", "compose", "parse"]
