"""Calls into scientific libraries, differentiated eagerly and under strict `jit`.

Each value is compared with the plain call's, and each gradient with differences. A library that is
not installed is skipped.

    python -m benchmarks.libraries [--why] [library or call ...]
"""

import argparse
import collections
import importlib.util
import warnings

import numpy as np

import autodiff as ad

CALLS = []
POINTS = [np.array([0.7, 1.3, 0.4]) + shift for shift in (0, 0.003, 0.007, 0.011)]

_rng = np.random.default_rng(0)
DATA, TARGET = _rng.normal(size=(12, 3)), _rng.normal(size=12)
IMAGE, T = _rng.uniform(0.1, 0.9, (12, 12, 3)), np.linspace(0.1, 2, 12)
LABELS = (TARGET > 0).astype(int)


def call(library):
    """The function sets things up, and returns a function of three parameters."""
    return lambda make: CALLS.append((library, make))


def wave(p):
    return p[0] * np.sin(p[1] * T) + p[2] * T


# SciPy


@call("scipy")
def rotation_from_euler():
    from scipy.spatial.transform import Rotation

    return lambda p: Rotation.from_euler("zyx", p).apply(DATA)


@call("scipy")
def rotations_composed():
    from scipy.spatial.transform import Rotation

    fixed = Rotation.from_quat([0.1, 0.2, 0.3, 0.9])
    return lambda p: (fixed * Rotation.from_rotvec(p).inv()).as_rotvec()


@call("scipy")
def rotations_interpolated():
    from scipy.spatial.transform import Rotation, Slerp

    return lambda p: Slerp([0, 2], Rotation.from_rotvec(np.stack([p, p**2])))(T).as_matrix()


@call("scipy")
def radial_basis_by_values():
    from scipy.interpolate import RBFInterpolator

    return lambda p: RBFInterpolator(DATA, wave(p))(DATA[:4] + 0.1)


@call("scipy")
def kernel_density_by_data():
    from scipy.stats import gaussian_kde

    return lambda p: gaussian_kde(wave(p))(T)


@call("scipy")
def kernel_density_by_points():
    from scipy.stats import gaussian_kde

    density = gaussian_kde(DATA.T)
    return lambda p: density.logpdf(p)


@call("scipy")
def interp1d_cubic():
    from scipy.interpolate import interp1d

    return lambda p: interp1d(T, wave(p), kind="cubic")(T[1:] - 0.05)


@call("scipy")
def interp1d_by_points():
    from scipy.interpolate import interp1d

    table = interp1d(T, TARGET, fill_value="extrapolate")
    return lambda p: table(p)


@call("scipy")
def pchip():
    from scipy.interpolate import PchipInterpolator

    return lambda p: PchipInterpolator(T, wave(p))(T[1:] - 0.05)


@call("scipy")
def grid_interpolation():
    from scipy.interpolate import RegularGridInterpolator

    table = RegularGridInterpolator((T, T), IMAGE[..., 0])
    return lambda p: table([[p[0], p[1]], [p[2], p[0]]])


@call("scipy")
def scattered_interpolation():
    from scipy.interpolate import griddata

    return lambda p: griddata(DATA[:, :2], wave(p), DATA[:3, :2] * 0.3)


@call("scipy")
def barycentric():
    from scipy.interpolate import BarycentricInterpolator

    return lambda p: BarycentricInterpolator(T[::3], wave(p)[::3])(T[1::3])


@call("scipy")
def butterworth_by_cutoff():
    from scipy import signal

    return lambda p: signal.lfilter(*signal.butter(2, p[2]), TARGET * p[0])


@call("scipy")
def welch():
    from scipy import signal

    return lambda p: signal.welch(wave(p), nperseg=6)[1]


@call("scipy")
def savitzky_golay():
    from scipy import signal

    return lambda p: signal.savgol_filter(wave(p), 5, 2)


@call("scipy")
def envelope():
    from scipy import signal

    return lambda p: np.abs(signal.hilbert(signal.detrend(wave(p))))


@call("scipy")
def frequency_response():
    from scipy import signal

    return lambda p: np.abs(signal.freqz(p, [1, -0.5 * p[2]], worN=8)[1])


@call("scipy")
def resampling():
    from scipy import signal

    return lambda p: signal.resample_poly(wave(p), 3, 2)


@call("scipy")
def regression_line():
    from scipy import stats

    return lambda p: stats.linregress(T, wave(p)).slope


@call("scipy")
def t_test():
    from scipy import stats

    return lambda p: stats.ttest_ind(wave(p), TARGET).pvalue


@call("scipy")
def truncated_normal():
    from scipy import stats

    return lambda p: stats.truncnorm.logpdf(T, -p[1], 4, loc=p[2], scale=p[0])


@call("scipy")
def extreme_values():
    from scipy import stats

    return lambda p: stats.genextreme(-p[2], p[0], p[1]).logpdf(T)


@call("scipy")
def new_normal():
    from scipy import stats

    return lambda p: stats.Normal(mu=p[0], sigma=p[1]).logpdf(T)


@call("scipy")
def earth_movers_distance():
    from scipy import stats

    return lambda p: stats.wasserstein_distance(wave(p), TARGET)


@call("scipy")
def riccati():
    from scipy import linalg

    a, b = np.array([[0, 1.0], [-1, -0.1]]), np.array([[0], [1.0]])
    return lambda p: linalg.solve_continuous_are(a, b, np.diag(p[:2]), p[2:, None])


@call("scipy")
def procrustes():
    from scipy.spatial import procrustes

    return lambda p: procrustes(DATA, DATA**2 * p)[2]


@call("scipy")
def discretised_system():
    from scipy import signal

    def f(p):
        a = np.array([[0, 1], [-p[0], -p[1]]])
        return signal.cont2discrete((a, np.ones((2, 1)), np.ones((1, 2)), np.zeros((1, 1))), p[2])[
            0
        ]

    return f


@call("scipy")
def shifted_image():
    from scipy import ndimage

    return lambda p: ndimage.shift(IMAGE @ p, (0.3, 0.6), order=1)


@call("scipy")
def blur_by_width():
    from scipy import ndimage

    return lambda p: ndimage.gaussian_filter(IMAGE[..., 0], p[0], radius=3)


@call("scipy")
def whitened():
    from scipy.cluster.vq import whiten

    return lambda p: whiten(DATA + np.outer(T, p))


# pandas and xarray


@call("pandas")
def sharpe_ratio():
    import pandas as pd

    returns = pd.DataFrame(DATA, index=pd.date_range("2020-01-01", periods=12))
    return lambda p: (r := returns @ p).mean() / r.std()


@call("pandas")
def rolling_correlation():
    import pandas as pd

    return lambda p: pd.Series(wave(p)).rolling(4).corr(pd.Series(TARGET)).dropna().to_numpy()


@call("pandas")
def drawdown():
    import pandas as pd

    returns = pd.DataFrame(DATA / 20)

    def f(p):
        wealth = (1 + returns.mul(p).sum(axis=1)).cumprod()
        return (wealth / wealth.cummax() - 1).min()

    return f


@call("pandas")
def gaps_interpolated():
    import pandas as pd

    return lambda p: pd.Series(wave(p)).where(np.arange(12) % 3 != 1).interpolate().sum()


@call("pandas")
def pivot_table():
    import pandas as pd

    table = pd.DataFrame({"a": np.arange(12) % 2, "b": np.arange(12) % 3})
    return lambda p: table.assign(v=wave(p)).pivot_table("v", "a", "b").to_numpy()


@call("pandas")
def weighted_group_means():
    import pandas as pd

    table = pd.DataFrame({"g": list("abc") * 4, "w": T})

    def f(p):
        groups = table.assign(v=wave(p)).groupby("g")[["v", "w"]]
        return groups.apply(lambda g: np.average(g.v, weights=g.w)).to_numpy()

    return f


def _field():
    import xarray as xr

    return xr.DataArray(DATA, {"time": T, "band": list("rgb")}, ("time", "band"))


@call("xarray")
def arithmetic_by_name():
    import xarray as xr

    field = _field()
    return lambda p: ((field * xr.DataArray(p, dims="band")) ** 2).mean("time").data


@call("xarray")
def weighted_mean():
    field = _field()
    return lambda p: np.exp(field * p).weighted(np.cos(field.time)).mean("time").sum().item()


@call("xarray")
def rolling_mean():
    field = _field()
    return lambda p: (field * p).rolling(time=3).mean().dropna("time").values


@call("xarray")
def dataset_of_two():
    import xarray as xr

    def f(p):
        both = xr.Dataset({"u": ("time", wave(p)), "v": ("time", T * p[0])}, {"time": T})
        return np.hypot(both.u, both.v).integrate("time").values

    return f


@call("xarray")
def anomalies_by_group():
    field = _field().assign_coords(season=("time", np.arange(12) % 4))

    def f(p):
        groups = (field * p).groupby("season")
        return ((groups - groups.mean()) ** 2).data

    return f


@call("xarray")
def differentiated_along_a_coordinate():
    field = _field()
    return lambda p: np.sin(field * p).differentiate("time").sel(band="g").data


@call("xarray")
def interpolated_along_a_coordinate():
    field = _field()
    return lambda p: (field * p).interp(time=[0.5, 1.0]).data


# Statistics and learning


@call("sklearn")
def pipeline_predicts():
    from sklearn import linear_model, pipeline, preprocessing

    model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge())
    model.fit(DATA, TARGET)
    return lambda p: model.predict(p[None])


@call("sklearn")
def class_probabilities():
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression().fit(DATA, LABELS)
    return lambda p: model.predict_proba(p.reshape(1, -1))


@call("sklearn")
def perceptron_predicts():
    from sklearn.neural_network import MLPRegressor

    model = MLPRegressor(hidden_layer_sizes=[5], activation="tanh", max_iter=5, random_state=0)
    model.fit(DATA, TARGET)
    return lambda p: model.predict(DATA * p)


@call("sklearn")
def gaussian_process_predicts():
    from sklearn.gaussian_process import GaussianProcessRegressor

    model = GaussianProcessRegressor(optimizer=None).fit(DATA, TARGET)
    return lambda p: np.concatenate(model.predict(p[None], return_std=True))


@call("sklearn")
def principal_components():
    from sklearn.decomposition import PCA

    model = PCA(2).fit(DATA)
    return lambda p: model.inverse_transform(model.transform(DATA * p))


@call("sklearn")
def ridge_fitted():
    from sklearn.linear_model import Ridge

    return lambda p: Ridge(alpha=0.5).fit(DATA * p, TARGET).coef_


@call("sklearn")
def kernel_matrix():
    from sklearn.metrics.pairwise import rbf_kernel

    return lambda p: rbf_kernel(DATA * p, DATA[:4], gamma=0.3)


@call("sklearn")
def scores():
    from sklearn import metrics

    return lambda p: metrics.r2_score(TARGET, DATA @ p) + metrics.mean_squared_error(T, wave(p))


@call("sklearn")
def cross_entropy():
    from sklearn import metrics

    return lambda p: metrics.log_loss(LABELS, 1 / (1 + np.exp(-DATA @ p)))


@call("sklearn")
def mixture_density():
    from sklearn.mixture import GaussianMixture

    model = GaussianMixture(2, random_state=0, reg_covar=0.1).fit(DATA)
    return lambda p: model.score_samples(p[None])


@call("sklearn")
def polynomial_features():
    from sklearn.preprocessing import PolynomialFeatures

    return lambda p: PolynomialFeatures(2).fit_transform(DATA * p)


@call("sklearn")
def cosine_similarity():
    from sklearn.metrics.pairwise import cosine_similarity

    return lambda p: cosine_similarity(DATA + p, DATA[:3])


@call("statsmodels")
def logit_likelihood():
    import statsmodels.api as sm

    return sm.Logit(LABELS, DATA).loglike


@call("statsmodels")
def poisson_family_likelihood():
    import statsmodels.api as sm

    model = sm.GLM(np.arange(12) % 4, DATA, family=sm.families.Poisson())
    return lambda p: model.loglike(p)


@call("statsmodels")
def negative_binomial_likelihood():
    import statsmodels.api as sm

    model = sm.NegativeBinomial(np.arange(12) % 4, DATA[:, :2])
    return lambda p: model.loglike(p)


@call("statsmodels")
def least_squares_fitted():
    import statsmodels.api as sm

    return lambda p: sm.OLS(wave(p), sm.add_constant(DATA)).fit().params


@call("statsmodels")
def autocorrelation():
    from statsmodels.tsa.stattools import acf

    return lambda p: acf(wave(p), nlags=3)


@call("statsmodels")
def robust_loss():
    from statsmodels.robust.norms import HuberT

    return lambda p: HuberT().rho(TARGET - DATA @ p)


@call("statsmodels")
def trend_filter():
    from statsmodels.tsa.filters.hp_filter import hpfilter

    return lambda p: hpfilter(wave(p), 10)[1]


@call("statsmodels")
def arma_autocovariance():
    from statsmodels.tsa.arima_process import arma_acovf

    return lambda p: arma_acovf(np.r_[1, -p[0]], np.r_[1, p[2]], nobs=5)


@call("emcee")
def autocorrelation_of_a_chain():
    from emcee.autocorr import function_1d

    return lambda p: function_1d(wave(p))


@call("scipy")
def posterior_with_bounds():
    from scipy import stats

    def log_probability(theta):
        slope, offset, scatter = theta
        if not (-5 < slope < 5 and scatter > 0):
            return -np.inf
        prior = stats.halfcauchy.logpdf(scatter) + stats.uniform(-5, 10).logpdf(offset)
        return prior + stats.t.logpdf(TARGET, 4, slope * T + offset, scatter).sum()

    return log_probability


@call("lmfit")
def voigt_line():
    from lmfit.lineshapes import voigt

    return lambda p: voigt(T, *p)


@call("lmfit")
def model_evaluated():
    from lmfit.models import GaussianModel

    model = GaussianModel()
    return lambda p: model.eval(x=T, amplitude=p[0], center=p[1], sigma=p[2])


@call("lmfit")
def skewed_line():
    from lmfit.lineshapes import skewed_gaussian

    return lambda p: skewed_gaussian(T, *p, gamma=0.5)


# Physics and engineering


@call("astropy")
def gaussian_evaluated():
    from astropy.modeling.models import Gaussian1D

    return lambda p: Gaussian1D.evaluate(T, *p)


@call("astropy")
def compound_model_by_points():
    from astropy.modeling import models

    model = models.Lorentz1D(1, 0.5, 0.3) + models.Polynomial1D(2, c0=1, c2=0.5)
    return lambda p: model(p)


@call("astropy")
def model_by_parameters():
    from astropy.modeling.models import Moffat1D

    return lambda p: Moffat1D(*p)(T)


@call("astropy")
def expansion_rate():
    from astropy.cosmology import Planck18

    return lambda p: Planck18.efunc(p)


@call("astropy")
def biweight():
    from astropy.stats import biweight_location

    return lambda p: biweight_location(wave(p))


@call("astropy")
def angular_separation():
    from astropy.coordinates import angular_separation

    return lambda p: angular_separation(p[0], p[2], T, T / 3)


@call("astropy")
def quantities_converted():
    from astropy import units

    return lambda p: (p * units.km / (2 * units.h)).to_value("m/s")


@call("astropy")
def constants_with_units():
    from astropy import constants, units

    return lambda p: np.sqrt(p * (constants.G * units.M_sun / units.au).to_value("km2/s2"))


@call("astropy")
def periodogram():
    from astropy.timeseries import LombScargle

    return lambda p: LombScargle(T, wave(p)).power(np.array([0.3, 0.6]), method="slow")


@call("pint")
def pint_converted():
    import pint

    units = pint.UnitRegistry()
    return lambda p: (units.Quantity(p, "km") / (2 * units.hour)).to("m/s").magnitude


@call("pint")
def pint_formula():
    import pint

    units = pint.UnitRegistry()
    gravity = 9.81 * units("m/s**2")
    return lambda p: (2 * np.pi * np.sqrt(p * units.cm / gravity)).m_as("s")


@call("pint")
def pint_temperature():
    import pint

    units = pint.UnitRegistry()
    return lambda p: units.Quantity(p, "degC").to("degF").magnitude ** 2


@call("pvlib")
def irradiance_on_a_plane():
    from pvlib.irradiance import get_total_irradiance

    def f(p):
        sky = get_total_irradiance(
            40 * p[0], 140 * p[1], 30 * T, 100 * T, 800, 600, 100, albedo=p[2]
        )
        return sky["poa_global"]

    return f


@call("pvlib")
def module_power():
    from pvlib import pvsystem, temperature

    def f(p):
        cell = temperature.faiman(500 * T, 20, 2, 30 * p[0], 5 * p[1])
        return pvsystem.pvwatts_dc(500 * T, cell, 200, -p[2] / 100)

    return f


@call("pvlib")
def diode_current():
    from pvlib.pvsystem import i_from_v

    return lambda p: i_from_v(10 * T, 8 * p[0], 1e-9, p[2], 300, p[1])


@call("pvlib")
def reflection_losses():
    from pvlib import iam

    return lambda p: iam.physical(40 * T, n=p[1], K=p[0])


@call("pvlib")
def clear_sky():
    from pvlib import atmosphere, clearsky

    def f(p):
        mass = atmosphere.get_relative_airmass(40 * T * p[0])
        return clearsky.ineichen(40 * T * p[0], mass, 2 * p[1])["ghi"]

    return f


@call("pvlib")
def tracker_angle():
    from pvlib.tracking import singleaxis

    return lambda p: singleaxis(40 * T, 120 * T, axis_tilt=10 * p[0], gcr=p[2])["aoi"]


# Images and colour


@call("skimage")
def lab_colours():
    from skimage import color

    return lambda p: color.rgb2lab(IMAGE * p / 1.4)


@call("skimage")
def edges_of_a_blur():
    from skimage import filters

    return lambda p: filters.sobel(filters.gaussian(IMAGE @ p, sigma=1))


@call("skimage")
def structural_similarity():
    from skimage.metrics import structural_similarity

    return lambda p: structural_similarity(IMAGE @ p, IMAGE[..., 0], data_range=2.0)


@call("skimage")
def resized():
    from skimage.transform import resize

    return lambda p: resize(IMAGE @ p, (7, 9))


@call("skimage")
def points_transformed():
    from skimage.transform import SimilarityTransform

    return lambda p: SimilarityTransform(scale=p[1], rotation=p[0], translation=(p[2], 1))(
        DATA[:, :2]
    )


@call("skimage")
def deconvolved():
    from skimage.restoration import richardson_lucy

    return lambda p: richardson_lucy(IMAGE @ p / 3, np.ones((3, 3)) / 9, num_iter=3)


@call("skimage")
def total_variation():
    from skimage.restoration import denoise_tv_chambolle

    return lambda p: denoise_tv_chambolle(IMAGE[..., 0] * p[0], p[2], eps=0, max_num_iter=4)


@call("colour")
def colour_spaces():
    import colour

    return lambda p: colour.XYZ_to_Lab(colour.sRGB_to_XYZ(p / 2))


@call("colour")
def colour_difference():
    import colour

    return lambda p: colour.delta_E(p * [60, 20, 30], np.array([50.0, 10, -10]))


@call("colour")
def colour_temperature():
    import colour

    return lambda p: colour.xy_to_CCT(0.3 + p[:2] / 30, "McCamy 1992")


# Graphs, algebra and money


def _graph(p):
    import networkx as nx

    graph = nx.Graph()
    graph.add_weighted_edges_from([(0, 1, p[0]), (1, 2, p[1]), (0, 2, 2.5), (2, 3, p[2])])
    return graph


@call("networkx")
def shortest_path():
    import networkx as nx

    return lambda p: nx.shortest_path_length(_graph(p), 0, 3, weight="weight")


@call("networkx")
def adjacency_matrix():
    import networkx as nx

    return lambda p: np.linalg.eigvalsh(nx.to_numpy_array(_graph(p)))


@call("networkx")
def page_rank():
    import networkx as nx

    return lambda p: np.array([*nx.pagerank(_graph(p), tol=1e-13, max_iter=500).values()])


@call("networkx")
def laplacian():
    import networkx as nx

    return lambda p: nx.laplacian_matrix(_graph(p)) @ T[:4]


@call("sympy")
def lambdified():
    import sympy

    a, b, c, t = sympy.symbols("a b c t")
    formula = sympy.Piecewise((sympy.erf(a * t), t < 1), (sympy.gamma(b) * sympy.exp(-c * t), True))
    f = sympy.lambdify((t, a, b, c), formula)
    return lambda p: f(T, *p)


@call("sympy")
def lambdified_matrix():
    import sympy

    q = sympy.symbols("a b c")
    tip = sympy.Matrix([sympy.cos(q[0]) + q[2] * sympy.cos(q[0] + q[1]), sympy.sin(q[1]) * q[2]])
    return sympy.lambdify([q], tip.jacobian(q), "numpy", cse=True)


@call("sympy")
def lambdified_for_math():
    import sympy

    a, b, c = sympy.symbols("a b c")
    f = sympy.lambdify((a, b, c), sympy.atan2(a, b) * sympy.sqrt(c) + sympy.Max(a, c), "math")
    return lambda p: f(*p)


@call("einops")
def patches_pooled():
    import einops

    return lambda p: einops.reduce(IMAGE * p, "(h 2) (w 3) c -> c h w", "max")


@call("einops")
def rearranged_and_contracted():
    import einops

    def f(p):
        heads = einops.rearrange(IMAGE * p, "n (h d) c -> h n (d c)", h=2)
        return einops.einsum(heads, heads, "h n d, h m d -> n m")

    return f


@call("einops")
def packed():
    import einops

    return lambda p: einops.pack([einops.repeat(p, "c -> n c", n=2), DATA * p], "* c")[0]


@call("opt_einsum")
def contracted():
    import opt_einsum

    return lambda p: opt_einsum.contract("ijc,jd,c,d->i", IMAGE, DATA, p, p)


@call("opt_einsum")
def contraction_reused():
    import opt_einsum

    expression = opt_einsum.contract_expression("ij,jk,kl->il", (3, 12), (12, 3), (3, 3))
    return lambda p: expression(DATA.T, DATA * p, np.outer(p, p))


@call("numpy_financial")
def present_value():
    import numpy_financial as npf

    return lambda p: npf.npv(p[2] / 10, wave(p))


@call("numpy_financial")
def payment():
    import numpy_financial as npf

    return lambda p: npf.pmt(p[0] / 100, 120, 1000 * p[1]) + npf.fv(p[2] / 10, 10, -1, 0)


@call("numpy_financial")
def internal_rate():
    import numpy_financial as npf

    return lambda p: npf.irr(np.r_[-2, p])


@call("numpy_financial")
def interest_part():
    import numpy_financial as npf

    return lambda p: npf.ipmt(p[0] / 100, np.arange(1, 5), 24, 1000 * p[1])


def scalar_of(f):
    def total(p):
        y = np.ravel(f(p))
        return np.sum(y * np.cos(np.arange(y.size)))

    return total


def is_right(f, p, value, gradient, h=1e-5):
    slopes = np.array([(f(p + e) - f(p - e)) / (2 * h) for e in h * np.eye(len(p))])
    close = np.allclose(gradient, slopes, 1e-4, 1e-6 * (1 + np.abs(slopes).max()))
    return close and np.isclose(value, f(p), 1e-8, 1e-10)


def outcome(f):
    """How far `f` gets, and why no further."""
    f(POINTS[0])
    try:
        if not is_right(f, POINTS[0], *ad.value_and_grad(f)(POINTS[0])):
            return "WRONG", "eagerly"
    except Exception as error:
        verdict = "refused" if isinstance(error, ad.AutodiffError) else "FAILS"
        return verdict, f"{type(error).__name__}: {error}"
    compiled = ad.jit(ad.value_and_grad(f), strict=True)
    try:
        if not all(is_right(f, p, *compiled(p)) for p in POINTS):
            return "WRONG", "under jit"
    except ad.JitError as error:
        return "eager", str(error)
    latest = compiled.explain().splitlines()[0]
    is_replayed = latest.startswith("recording") and not latest.endswith(" 1 call(s)")
    return ("compiled", "") if is_replayed else ("eager", "no recording is used twice")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--why", action="store_true", help="print each error")
    options = parser.parse_args()
    counts = collections.defaultdict(collections.Counter)
    for library, make in CALLS:
        is_chosen = not options.names or {library, make.__name__} & set(options.names)
        if is_chosen and importlib.util.find_spec(library):
            with warnings.catch_warnings(action="ignore"):
                f = scalar_of(make())
            verdict, why = outcome(f)
            counts[library][verdict] += 1
            print(f"{verdict:9}{library} {make.__name__}", flush=True)
            if why and options.why:
                print("    " + why.replace("\n", "\n    "))
    for library, count in [*counts.items(), ("all", sum(counts.values(), collections.Counter()))]:
        print(
            f"{library:16}{count.total():4} calls, {count['compiled'] + count['eager']} right,"
            f" {count['compiled']} compiled, {count['WRONG']} wrong"
        )


if __name__ == "__main__":
    main()
