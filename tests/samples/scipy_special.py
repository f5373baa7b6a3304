import numpy as np
import scipy.special as sc

from . import Sample, complex_, positive, real


def unit(*shape):
    return real(*shape, low=0.15, high=0.85)


def host(function, *args, **options):
    return Sample(function, *args, host_only=True, **options)


def of_order(function, *parameters):
    return lambda x: function(*parameters, x)


DOMAINS = {
    (real,): "erf erfc erfi erfcx dawsn ndtr log_ndtr expit log_expit exprel rgamma wrightomega "
    "j0 j1 i0 i1 i0e i1e airy fresnel expm1 exp10 cosm1 sindg",
    (positive,): "gamma gammaln loggamma psi entr y0 y1 k0 k1 k0e k1e exp1 expi sici",
    (unit,): "erfinv erfcinv ndtri logit ellipk ellipe",
    (positive, positive): "beta betaln poch xlogy xlog1py rel_entr kl_div gammainc gammaincc chdtr",
    (positive, real): "boxcox boxcox1p stdtr huber pseudo_huber owens_t",
    (positive, unit): "binom inv_boxcox inv_boxcox1p gammaincinv gammainccinv stdtrit",
    (positive, positive, unit): "betainc betaincc betaincinv betainccinv fdtr fdtrc fdtri",
    (real, positive, positive): "voigt_profile",
}
ORDERS = [
    ((1.5,), "jv yv iv kv ive kve hankel1 hankel2 hyp0f1"),
    ((2,), "yn kn expn"),
    ((np.array([0, 1, 4]),), "eval_legendre eval_chebyt eval_chebyu eval_laguerre"),
    ((np.array([0, 1, 4]),), "eval_hermite eval_hermitenorm"),
    ((3, 0.7), "eval_gegenbauer eval_genlaguerre hyp1f1 hyperu"),
    ((3, 0.7, 1.2), "eval_jacobi"),
    ((0.3, 0.7, 1.2), "hyp2f1"),
]

SAMPLES = {
    f"special.{name}": [host(getattr(sc, name), *(make(3) for make in makers))]
    for makers, names in DOMAINS.items()
    for name in names.split()
}
SAMPLES |= {
    f"special.{name}": [host(of_order(getattr(sc, name), *parameters), unit(3))]
    for parameters, names in ORDERS
    for name in names.split()
}
SAMPLES |= {
    "special.wofz": [host(sc.wofz, complex_(3) / 2)],
    "special.ndtri_exp": [host(sc.ndtri_exp, -positive(3))],
    "special.polygamma": [host(lambda x: sc.polygamma([0, 1, 2], x), positive(3))],
    "special.zeta": [host(lambda q: sc.zeta(3, q), positive(3))],
    "special.multigammaln": [host(lambda a: sc.multigammaln(a, 2), positive(3) + 1)],
    "special.comb": [host(lambda n, k: (sc.comb(n, k), sc.perm(n, k)), positive(3) + 3, unit(3))],
    "special.factorial": [host(lambda n: sc.factorial(n), positive(3))],
    "special.lambertw": [host(lambda x: sc.lambertw(x), positive(3))],
    "special.spherical_jn": [
        host(lambda x: (sc.spherical_jn([0, 1, 3], x), sc.spherical_yn(1, x, True)), positive(3)),
        host(lambda x: (sc.spherical_in(2, x), sc.spherical_kn([0, 1, 2], x)), positive(3)),
    ],
    "special.logsumexp": [
        host(lambda a: sc.logsumexp(a), real(2, 3)),
        host(lambda a, b: sc.logsumexp(a, 1, b, True), real(2, 3), positive(3)),
        host(lambda a, b: sc.logsumexp(a, 0, -b, return_sign=True), real(2, 3), positive(3)),
    ],
    "special.softmax": [host(lambda x: (sc.softmax(x), sc.log_softmax(x, axis=1)), real(2, 3))],
}
