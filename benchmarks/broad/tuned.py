"""The programs that the compiler was tuned on."""

import numpy as np

from .programs import integers, normal, program, uniform

F32 = np.float32


@program("grad", 32, 512)
def phase_retrieval(lib, n):
    xp = lib.xp

    def loss(phase, aperture, seen):
        field = xp.fft.fft2(aperture * xp.exp(1j * phase))
        return xp.mean((xp.abs(field) ** 2 / n**2 - seen) ** 2)

    return loss, (normal(0, n, n), uniform(1, n, n), uniform(2, n, n))


@program("grad", 128, 16384)
def split_step(lib, n):
    xp, kinetic = lib.xp, np.exp(-5j * np.fft.fftfreq(n) ** 2)

    def loss(potential, wave, target):
        for _ in range(8):
            wave = wave * xp.exp(-0.1j * (potential + xp.abs(wave) ** 2))
            wave = xp.fft.ifft(kinetic * xp.fft.fft(wave))
        return xp.sum(xp.abs(wave - target) ** 2)

    return loss, (normal(0, n), uniform(1, n) + 0j, normal(2, n) * 1j)


@program("jacobian", 60, 20_000)
def impedance(lib, n):
    xp = lib.xp

    def residuals(p, omega, seen):
        z = p[0] + 1 / (1 / p[1] + 1j * omega * p[2]) + p[3] / xp.sqrt(1j * omega)
        return xp.concatenate([xp.real(z - seen), xp.imag(z - seen)])

    return residuals, (1 + uniform(0, 4), np.geomspace(0.01, 100, n), normal(1, n) * (1 + 1j))


@program("grad", 50, 20_000)
def thin_films(lib, n):
    xp, index = lib.xp, 1.3 + uniform(0, 10) + 0.01j

    def loss(thickness, wavelength):
        r = xp.zeros(n, complex)
        for layer in range(9):
            step = (index[layer + 1] - index[layer]) / (index[layer + 1] + index[layer])
            turn = xp.exp(4j * np.pi * index[layer] * thickness[layer] / wavelength)
            r = (step + r * turn) / (1 + step * r * turn)
        return xp.mean(xp.real(r * xp.conj(r)))

    return loss, (uniform(1, 9), np.linspace(0.4, 0.8, n))


@program("grad", 8, 256)
def beamformer(lib, n):
    xp = lib.xp

    def loss(phases, steering):
        gain = steering @ xp.exp(1j * phases)
        return xp.sum(xp.log1p(xp.abs(gain) ** 2))

    return loss, (normal(0, n, dtype=F32), np.exp(1j * normal(1, 16 * n, n, dtype=F32)))


@program("grad", 512, 262_144)
def spectral_loss(lib, n):
    xp, window = lib.xp, np.hanning(128).astype(F32)

    def loss(signal, seen):
        frames = signal.reshape(-1, 128) * window
        return xp.mean(xp.abs(xp.log(xp.abs(xp.fft.rfft(frames)) + 1e-3) - seen))

    return loss, (normal(0, n, dtype=F32), normal(1, n // 128, 65, dtype=F32))


@program("grad", 24, 400)
def deblur(lib, n):
    xp = lib.xp

    def loss(params, seen):
        image, blur = params
        misfit = lib.signal.convolve2d(image, blur, mode="same") - seen
        edges = xp.hypot(xp.diff(image, axis=0)[:, 1:], xp.diff(image, axis=1)[1:])
        return xp.sum(misfit**2) + 0.1 * xp.sum(edges)

    return loss, (
        [normal(0, n, n, dtype=F32), uniform(1, 5, 5, dtype=F32)],
        normal(2, n, n, dtype=F32),
    )


@program("grad", 300, 200_000)
def fir_filter(lib, n):
    xp = lib.xp
    loss = lambda taps, x, y: xp.mean((xp.convolve(x, taps, mode="same") - y) ** 2)
    return loss, (normal(0, 31), normal(1, n), normal(2, n))


@program("grad", 500, 500_000)
def reweighted_histogram(lib, n):
    xp, edges = lib.xp, np.linspace(-4, 4, 41)

    def loss(p, x, seen):
        counts = xp.histogram(x, edges, weights=xp.exp(p[0] * x + p[1] * x**2))[0]
        return xp.sum((counts / n - seen) ** 2)

    return loss, (0.1 * normal(0, 2), normal(1, n), uniform(2, 40))


@program("grad", 200, 200_000)
def lookup_table(lib, n):
    xp, knots = lib.xp, np.linspace(-3, 3, 64)

    def loss(params, x, y):
        table, gain = params
        return xp.mean((xp.interp(gain * x, knots, table) - y) ** 2)

    return loss, ([normal(0, 64), np.array(0.9)], normal(1, n), normal(2, n))


@program("grad", 40, 40_000)
def hyperelastic_tetrahedra(lib, n):
    xp = lib.xp

    def energy(nodes, cells, rest):
        f = xp.eye(3) + 0.05 * (nodes[cells[:, 1:]] - nodes[cells[:, :1]]) @ rest
        return xp.sum(f * f) + xp.sum(xp.log(xp.linalg.det(f) ** 2) ** 2)

    return energy, (uniform(0, n // 2, 3), integers(1, n // 2, n, 4), uniform(2, n, 3, 3))


@program("grad", 20, 20_000)
def bivariate_tracks(lib, n):
    xp = lib.xp

    def loss(root, errors):
        covariance = root @ xp.swapaxes(root, 1, 2) + xp.eye(2)
        whitened = xp.linalg.solve(covariance, errors)
        return xp.sum(errors * whitened) + xp.sum(xp.linalg.slogdet(covariance)[1])

    return loss, (normal(0, n, 2, 2), normal(1, n, 2, 1))


@program("grad", 200, 200_000)
def negative_binomial(lib, n):
    xp, gammaln = lib.xp, lib.special.gammaln

    def loss(p, x, counts):
        mean, r = xp.exp(x @ p[1:]), xp.exp(p[0])
        ways = gammaln(counts + r) - gammaln(r) - gammaln(counts + 1)
        return -xp.sum(ways + r * xp.log(r / (r + mean)) + counts * xp.log(mean / (r + mean)))

    return loss, (0.1 * normal(0, 6), normal(1, n, 5), integers(2, 20, n) * 1.0)


@program("grad", 8, 2000)
def dirichlet_entropy(lib, n):
    xp, special = lib.xp, lib.special

    def entropy(raw):
        a = xp.logaddexp(raw, 0)
        total = xp.sum(a, 1)
        beta = xp.sum(special.gammaln(a), 1) - special.gammaln(total)
        spread = (total - 30) * special.digamma(total) - xp.sum((a - 1) * special.digamma(a), 1)
        return xp.sum(beta + spread)

    return entropy, (normal(0, n, 30),)


@program("hessian", 100, 50_000)
def probit(lib, n):
    loss = lambda w, x, sign: -lib.xp.sum(lib.special.log_ndtr(sign * (x @ w)))
    return loss, (0.3 * normal(0, 8), normal(1, n, 8), np.sign(normal(2, n)))


@program("vmap", 50, 100_000)
def option_greeks(lib, n):
    xp, ndtr = lib.xp, lib.special.ndtr

    def price(market, contract):
        (spot, rate, sigma), (strike, term) = market, contract
        d = (xp.log(spot / strike) + (rate + sigma**2 / 2) * term) / (sigma * xp.sqrt(term))
        return spot * ndtr(d) - strike * xp.exp(-rate * term) * ndtr(d - sigma * xp.sqrt(term))

    return price, (np.array([1.0, 0.03, 0.2]), 0.5 + uniform(0, n, 2))


@program("grad", 100, 100_000)
def cox_survival(lib, n):
    xp = lib.xp

    def loss(w, x, died):
        risk = x @ w
        return -xp.sum(died * (risk - xp.log(xp.cumsum(xp.exp(risk)))))

    return loss, (0.1 * normal(0, 6), normal(1, n, 6), 1.0 * integers(2, 2, n))


@program("grad", 8, 8000)
def volume_rendering(lib, n):
    xp = lib.xp

    def loss(params, pixels):
        density, colour = params
        alpha = 1 - xp.exp(-0.05 * xp.exp(density))
        weights = alpha * xp.cumprod(1 - alpha + 1e-6, axis=1)
        return xp.mean((xp.sum(weights[..., None] * colour, axis=1) - pixels) ** 2)

    params = [normal(0, n, 64, dtype=F32), uniform(1, n, 64, 3, dtype=F32)]
    return loss, (params, uniform(2, n, 3, dtype=F32))


@program("grad", 6, 200)
def tight_binding(lib, n):
    xp = lib.xp

    def energy(hopping, sites):
        h = xp.diag(sites) + xp.diag(hopping, 1) + xp.diag(hopping, -1)
        return xp.sum(xp.linalg.eigh(h)[0][: n // 2]) + xp.sum(hopping**2)

    return energy, (1 + uniform(0, n - 1), normal(1, n))


@program("grad", 6, 150)
def nuclear_norm(lib, n):
    xp = lib.xp
    loss = lambda a, seen: xp.sum(xp.linalg.svd(a, compute_uv=False)) + xp.sum((a - seen) ** 2)
    return loss, (normal(0, 2 * n, n), normal(1, 2 * n, n))


@program("grad", 12, 1000)
def kriging(lib, n):
    xp = lib.xp

    def loss(p, x, y):
        k = p[0] * xp.exp(-xp.abs(x[:, None] - x) / p[1]) + p[2] * xp.eye(n)
        root = xp.linalg.cholesky(k)
        white = lib.linalg.solve_triangular(root, y, lower=True)
        return white @ white / 2 + xp.sum(xp.log(xp.diag(root)))

    return loss, (0.5 + uniform(0, 3), normal(1, n), normal(2, n))


@program("grad", 16, 1024)
def dense_layers(lib, n):
    xp = lib.xp
    loss = lambda w, x: xp.mean((xp.tanh(x @ w[0]) @ w[1] - x) ** 2)
    weights = [normal(i, n, n, dtype=F32) / n**0.5 for i in range(2)]
    return loss, (weights, normal(2, n, n, dtype=F32))


@program("grad", 100, 100_000)
def expected_shortfall(lib, n):
    xp = lib.xp
    loss = lambda w, returns: -xp.mean(xp.sort(returns @ lib.special.softmax(w))[: n // 20])
    return loss, (normal(0, 10), normal(1, n, 10))


@program("grad", 30, 20_000)
def message_passing(lib, n):
    xp = lib.xp

    def loss(params, sources, targets):
        features, w = params
        gathered = lib.add_at(n, targets, xp.maximum(features[sources] @ w, 0))
        return xp.mean((gathered - features) ** 2)

    params = [normal(0, n, 16, dtype=F32), normal(1, 16, 16, dtype=F32)]
    return loss, (params, integers(2, n, 5 * n), integers(3, n, 5 * n))


@program("grad", 200, 200_000)
def recommender(lib, n):
    xp = lib.xp

    def loss(params, users, items, ratings):
        return xp.mean((xp.sum(params[0][users] * params[1][items], 1) - ratings) ** 2)

    params = [normal(i, n // 20, 16, dtype=F32) for i in range(2)]
    return loss, (params, *integers(2, n // 20, 2, n), normal(3, n, dtype=F32))


@program("grad", 16, 2048)
def contrastive(lib, n):
    xp = lib.xp

    def loss(a, b):
        logits = 10 * (a / xp.linalg.norm(a, axis=1, keepdims=True)) @ b.T
        return xp.mean(lib.special.logsumexp(logits, axis=1) - xp.diag(logits))

    return loss, (normal(0, n, 32, dtype=F32), normal(1, n, 32, dtype=F32) / 6)


@program("vmap", 4, 256)
def per_example_gradients(lib, n):
    xp = lib.xp
    loss = lambda w, x: xp.sum(lib.special.log_softmax(xp.tanh(x @ w[0]) @ w[1])[:1])
    return loss, (
        [normal(0, 64, 64, dtype=F32), normal(1, 64, 10, dtype=F32)],
        normal(2, n, 64, dtype=F32),
    )


@program("jacobian", 3, 40)
def robot_arm(lib, n):
    xp = lib.xp

    def joints(angles, lengths):
        heading = xp.cumsum(angles)
        x, y = xp.cumsum(lengths * xp.cos(heading)), xp.cumsum(lengths * xp.sin(heading))
        return xp.stack([xp.hypot(x, y), xp.arctan2(y, x)])

    return joints, (normal(0, n), 1 + uniform(1, n))


@program("grad", 100, 200_000)
def great_circles(lib, n):
    xp = lib.xp

    def length(route):
        latitude, longitude = route
        across = xp.cos(latitude[1:]) * xp.cos(latitude[:-1]) * xp.sin(xp.diff(longitude) / 2) ** 2
        heading = xp.arctan2(xp.diff(latitude), xp.diff(longitude))
        arcs = xp.arcsin(xp.sqrt(xp.sin(xp.diff(latitude) / 2) ** 2 + across))
        return xp.sum(arcs) + xp.sum(xp.arctan(xp.diff(heading)) ** 2)

    return length, (uniform(0, 2, n),)


@program("hessian", 4, 60)
def cluster_modes(lib, n):
    xp, (i, j) = lib.xp, np.triu_indices(n, 1)

    def energy(flat):
        r = xp.linalg.norm(flat.reshape(n, 3)[i] - flat.reshape(n, 3)[j], axis=1)
        return xp.sum((1 - xp.exp(1 - r)) ** 2)

    return energy, (normal(0, 3 * n),)


@program("jacobian", 20, 20_000)
def camera_pose(lib, n):
    xp = lib.xp

    def projected(pose, points):
        angle = xp.linalg.norm(pose[:3])
        axis, cos = pose[:3] / angle, xp.cos(angle)
        turned = cos * points + xp.sin(angle) * xp.cross(axis, points)
        moved = turned + (1 - cos) * xp.outer(points @ axis, axis) + pose[3:]
        return moved[:, :2] / (moved[:, 2:] + 10)

    return projected, (normal(0, 6), normal(1, n, 3))


@program("grad", 6, 64)
def tucker(lib, n):
    xp = lib.xp

    def loss(params, seen):
        return xp.mean((xp.einsum("abc,ia,jb,kc->ijk", *params, optimize=True) - seen) ** 2)

    return loss, ([normal(0, 5, 5, 5), *(normal(i, n, 5) for i in (1, 2, 3))], normal(4, n, n, n))


@program("grad", 8, 96)
def phase_field(lib, n):
    xp = lib.xp

    def energy(u):
        slopes = xp.gradient(xp.pad(u, 1, mode="edge"))
        return xp.sum(sum(s**2 for s in slopes)) + xp.sum(xp.clip(1 - u**2, -2, 2) ** 2)

    return energy, (normal(0, n, n, n, dtype=F32),)


@program("grad", 16, 512)
def image_registration(lib, n):
    xp, grid = lib.xp, np.indices((n, n)).astype(float)

    def loss(shift, image, seen):
        warped = lib.ndimage.map_coordinates(image, list(grid + shift), order=1, mode="nearest")
        return xp.mean((warped - seen) ** 2) + xp.var(shift)

    return loss, (normal(0, 2, n, n), normal(1, n, n), normal(2, n, n))


@program("grad", 50, 50_000)
def robust_mixture(lib, n):
    xp, stats = lib.xp, lib.stats

    def loss(p, x):
        parts = [stats.norm.logpdf(x, p[0], xp.exp(p[1])), stats.t.logpdf(x, 3 + p[2] ** 2, p[3])]
        return -xp.sum(xp.logaddexp(*parts))

    return loss, (normal(0, 4), normal(1, n))


@program("grad", 20, 4000)
def chamfer(lib, n):
    xp = lib.xp

    def loss(a, b):
        d = xp.sum((a[:, None] - b) ** 2, axis=-1)
        return xp.mean(xp.min(d, 0)) + xp.mean(xp.min(d, 1))

    return loss, (normal(0, n, 3, dtype=F32), normal(1, n // 2, 3, dtype=F32))


@program("grad", 1, 32)
def convolution_layer(lib, n):
    xp = lib.xp

    def loss(w, x):
        y = sum(x[:, i : i + 30, j : j + 30] @ w[i, j] for i in range(3) for j in range(3))
        y = xp.maximum((y - xp.mean(y, (0, 1, 2))) / xp.std(y, (0, 1, 2)), 0)
        return xp.mean(xp.max(y.reshape(n, 15, 2, 15, 2, 32), (2, 4)) ** 2)

    return loss, (normal(0, 3, 3, 16, 32, dtype=F32), normal(1, n, 32, 32, 16, dtype=F32))
