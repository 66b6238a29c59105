"""The writer's operators: each is a GLSL pattern and the kinds of dtype that it takes."""

from enum import Enum

from gc_backend.writer.tiles import DType

_FLOATS, _INTEGERS, _NUMBERS, _BOOLS = "f", "iu", "fiu", "b"
_KIND_NAMES = {_FLOATS: "floats", _INTEGERS: "integers", _NUMBERS: "numbers", _BOOLS: "bools"}


class ConvertPolicy(Enum):
    """What `op_cast` does with an integer that does not fit. Floats always saturate."""

    WRAP = "wrap"
    SATURATE = "saturate"


class _Operator(Enum):
    def __init__(self, pattern: str, kinds: str) -> None:
        self.pattern = pattern
        self.kinds = kinds

    def check(self, what: str, dtype: DType) -> None:
        """Raise unless the operator takes this type."""
        if dtype.kind not in self.kinds:
            raise TypeError(f"{what}: {self.name} takes {_KIND_NAMES[self.kinds]}, got {dtype}")


class UnaryOp(_Operator):
    LOGICAL_NOT = "!{}", _BOOLS
    BITWISE_NOT = "~{}", _INTEGERS
    NEGATE = "op_negative({})", _NUMBERS
    ABS = "op_abs({})", _NUMBERS
    EXP = "op_exp({})", _FLOATS
    LOG = "op_log({})", _FLOATS
    SQRT = "op_sqrt({})", _FLOATS
    TANH = "op_tanh({})", _FLOATS
    SIGMOID = "op_sigmoid({})", _FLOATS
    ERF = "op_erf({})", _FLOATS
    ROUND = "op_round({})", _FLOATS
    FLOOR = "floor({})", _FLOATS


class BinaryOp(_Operator):
    ADD = "op_add({}, {})", _NUMBERS
    SUB = "op_subtract({}, {})", _NUMBERS
    MUL = "op_multiply({}, {})", _NUMBERS
    DIV = "op_divide({}, {})", _NUMBERS
    MOD = "op_modulo({}, {})", _INTEGERS
    MIN = "op_minimum({}, {})", _NUMBERS
    MAX = "op_maximum({}, {})", _NUMBERS
    BITWISE_XOR = "{} ^ {}", _INTEGERS
    LOGICAL_AND = "{} && {}", _BOOLS
    LOGICAL_OR = "{} || {}", _BOOLS
    EQUAL = "{} == {}", _NUMBERS + _BOOLS
    NOT_EQUAL = "{} != {}", _NUMBERS + _BOOLS
    LESS = "{} < {}", _NUMBERS
    LESS_EQUAL = "{} <= {}", _NUMBERS
    GREATER = "{} > {}", _NUMBERS
    GREATER_EQUAL = "{} >= {}", _NUMBERS
    # dst += a @ b, where T says that a factor is given transposed. The pattern has the loop
    # variables that index each factor.
    MATMUL_NT_NT = "rk kc", _FLOATS
    MATMUL_NT_T = "rk ck", _FLOATS
    MATMUL_T_NT = "kr kc", _FLOATS
    MATMUL_T_T = "kr ck", _FLOATS

    @property
    def compares(self) -> bool:
        return self.name.startswith(("EQUAL", "NOT_EQUAL", "LESS", "GREATER"))

    @property
    def multiplies_matrices(self) -> bool:
        return self.name.startswith("MATMUL")


class TernaryOp(_Operator):
    #: `a` limited to the range from `b` to `c`.
    CLAMP = "op_clip({0}, {1}, {2})", _NUMBERS
    #: `b` where `c` is true, else `a`.
    SELECT = "{2} ? {1} : {0}", _NUMBERS + _BOOLS


class AssignmentOp(_Operator):
    """How a loop moves its variable."""

    INCREMENT = "{} + {}", _NUMBERS
    DECREMENT = "{} - {}", _NUMBERS
