"""Elementary functions, accurate to 13 digits, without library calls so that loops vectorize.

They have NumPy's names, so that this module can replace `numpy` in the compiled link functions.
"""

import math

import numpy as np

from .decorators import jit_inline

EXP_LIMIT = 700.0
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12))
_COS_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(12))
_SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(12))
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(12))
# The degree-23 Chebyshev interpolant of log(erfcx(z) / t), with t = 2 / (2 + z), in powers of
# 2 t - 1: the lower and the upper 12 coefficients.
_ERFC_LOW = (
    -6.717940840566909e-01, 6.726432239776703e-01, 4.734330684156977e-02, -4.689561023252101e-02,
    -9.872689349831579e-03, 8.824938596731169e-03, 1.758933230768959e-03, -2.345813030736111e-03,
    -1.462435084291040e-04, 6.736826626365654e-04, -9.375541685111935e-05, -1.743198474741803e-04,
)  # fmt: skip
_ERFC_HIGH = (
    7.147994267597824e-05, 3.179145915055415e-05, -3.039057954386711e-05, 5.792010900525722e-08,
    8.913973942981102e-06, -2.865791733105046e-06, -1.682530031151448e-06, 1.210741174872965e-06,
    1.463728646437325e-07, -2.589270782967409e-07, 3.337239225705465e-09, 2.421438694000244e-08,
)  # fmt: skip
_LOG_2 = math.log(2)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@jit_inline
def _evaluate_polynomial(c: tuple[float, ...], x: float) -> float:
    """Return sum c_k x^k over 12 terms by Estrin's scheme, for instruction-level parallelism."""
    x2 = x * x
    low = c[0] + c[1] * x + (c[2] + c[3] * x) * x2
    middle = c[4] + c[5] * x + (c[6] + c[7] * x) * x2
    high = c[8] + c[9] * x + (c[10] + c[11] * x) * x2
    return low + (middle + high * (x2 * x2)) * (x2 * x2)


@jit_inline
def exp(x: float) -> float:
    """e^x = 2^k e^r, with |r| at most log(2) / 2. x is first clipped to ±EXP_LIMIT."""
    x = min(max(x, -EXP_LIMIT), EXP_LIMIT)
    k = np.rint(x / _LOG_2)
    power = np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)
    return power * _evaluate_polynomial(_EXP_SERIES, x - k * _LOG_2)


@jit_inline
def approximate_exp(x: float, limit: float) -> float:
    """Approximate e^x to within 7%, for proposals. x is first clipped to ±`limit`.

    The result is 2^k (1 + f), where x = (k + f) log 2. Adding 2^32 puts k and 20 bits of f in the
    low bits of the double, and the shift moves them to its exponent and mantissa.
    """
    y = min(max(x, -limit), limit) / _LOG_2 + (2.0**32 + 1023)
    return np.int64(np.float64(y).view(np.int64) << 32).view(np.float64)


@jit_inline
def _log1p(u: float) -> float:
    """log(1 + u) = 2 atanh(u / (2 + u)), for u from -0.5 to 1."""
    z = u / (2 + u)
    return 2 * z * _evaluate_polynomial(_ATANH_SERIES, z * z)


@jit_inline
def log(x: float) -> float:
    """log x = k log 2 + log m, with m within a factor √2 of 1, for finite x above 1e-307."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    return np.int32(k) * _LOG_2 + _log1p(np.int64(bits - (k << 52)).view(np.float64) - 1)


@jit_inline
def softplus(x: float) -> float:
    """log(1 + e^x)."""
    return max(x, 0.0) + _log1p(exp(-min(abs(x), 80.0)))


@jit_inline
def cos(x: float) -> float:
    """cos x, to 11 decimal places, for |x| up to pi."""
    return _evaluate_polynomial(_COS_SERIES, x * x)


@jit_inline
def sin(x: float) -> float:
    """sin x, to 12 decimal places, for |x| up to pi."""
    return x * _evaluate_polynomial(_SIN_SERIES, x * x)


@jit_inline
def cosh(x: float) -> float:
    e = exp(x)
    return 0.5 * (e + 1 / e)


@jit_inline
def sinh(x: float) -> float:
    """Uses the Taylor series near 0, where the exponentials would cancel."""
    e = exp(x)
    return x * (1 + x * x * (1 / 6 + x * x / 120)) if abs(x) < 0.01 else 0.5 * (e - 1 / e)


@jit_inline
def arcsinh(x: float) -> float:
    """±log(|x| + √(x² + 1)), to 13 decimal places."""
    argument = abs(x) + (math.sqrt(x * x + 1) if abs(x) < 1e150 else abs(x))
    return math.copysign(log(argument) if argument < math.inf else argument, x)


@jit_inline
def _split_normal_tail(x: float) -> tuple[float, float]:
    """Return t and an exponent such that Phi(-|x|) = t exp(exponent) / 2.

    That is erfc(z) = t exp(-z² + polynomial(t)) at z = |x| / √2.
    """
    z = abs(x) * math.sqrt(0.5)
    t = 2 / (2 + z)
    y = 2 * t - 1
    y4 = (y * y) * (y * y)
    series = _evaluate_polynomial(_ERFC_LOW, y) + y4 * y4 * y4 * _evaluate_polynomial(_ERFC_HIGH, y)
    return t, series - z * z


@jit_inline
def normal_cdf(x: float) -> float:
    """Phi(x), or about 1e-90 if it is smaller. That floor keeps its products normal floats."""
    t, exponent = _split_normal_tail(x)
    tail = 0.5 * t * exp(max(exponent, -200.0))
    return tail if x < 0 else 1 - tail


@jit_inline
def log_normal_cdf(x: float) -> float:
    """log Phi(x)."""
    t, exponent = _split_normal_tail(x)
    upper = 1 - 0.5 * t * exp(exponent)
    return log(0.5 * t if x < 0 else upper) + (exponent if x < 0 else 0.0)


@jit_inline
def _refine_normal_quantile(x: float, log_p: float) -> float:
    """Take a Newton step towards log Phi(x) = `log_p`."""
    log_cdf = log_normal_cdf(x)
    return x - (log_cdf - log_p) * math.sqrt(2 * math.pi) * exp(log_cdf + x * x / 2)


@jit_inline
def invert_log_normal_cdf(log_p: float) -> float:
    """Return x such that log Phi(x) = `log_p`, to about 10 decimal places."""
    is_upper = log_p > -_LOG_2
    log_tail = log(max(1 - exp(log_p), 1e-300)) if is_upper else log_p
    t = math.sqrt(-2 * log_tail)
    x = (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t) - t  # within about 0.003
    x = _refine_normal_quantile(_refine_normal_quantile(x, log_tail), log_tail)
    return -x if is_upper else x
