"""Programs that were set aside: the compiler was not tuned on them, and must not be."""

import numpy as np

from .programs import integers, normal, program, uniform

F32 = np.float32


@program("grad", 10, 400)
def sinkhorn(lib, n):
    xp, logsumexp = lib.xp, lib.special.logsumexp

    def transport_cost(x, y):
        cost = xp.sum(x**2, 1)[:, None] + xp.sum(y**2, 1) - 2 * x @ y.T
        g = xp.zeros(n, F32)
        for _ in range(4):
            f = -logsumexp(g - cost, axis=1, keepdims=True)
            g = -logsumexp(f - cost, axis=0)
        return xp.sum(xp.exp(f + g - cost) * cost) / n

    return transport_cost, (normal(0, n, 4, dtype=F32), normal(1, n, 4, dtype=F32))


@program("grad", 6, 256)
def language_model(lib, n):
    xp, special, causal = lib.xp, lib.special, np.tri(n, dtype=bool)

    def loss(params, tokens):
        x = params["embedding"][tokens[:, :-1]]
        h = (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5)
        q, k, v = xp.split((h @ params["attention"]).reshape(4, n, 4, 24), 3, axis=-1)
        scores = xp.where(causal, xp.einsum("bihd,bjhd->bhij", q, k) / 8**0.5, -1e9)
        mixed = special.softmax(scores, axis=-1) @ v.transpose(0, 2, 1, 3)
        x = x + mixed.transpose(0, 2, 1, 3).reshape(x.shape)
        logits = (x * (1 + special.erf(x / 2**0.5)) / 2) @ params["embedding"].T
        chances = special.log_softmax(logits, axis=-1)
        return -xp.mean(xp.take_along_axis(chances, tokens[:, 1:, None], axis=-1))

    params = {
        "embedding": normal(0, 100, 32, dtype=F32) / 4,
        "attention": normal(1, 32, 96, dtype=F32) / 6,
    }
    return loss, (params, integers(2, 100, 4, n + 1))


@program("grad", 4, 4096)
def mimo_precoding(lib, n):
    xp = lib.xp

    def rate(parts, channels):
        precoder = parts[0] + 1j * parts[1]
        link = channels @ (precoder / xp.linalg.norm(precoder))
        errors = xp.linalg.inv(xp.eye(4) + 10 * link.conj().transpose(0, 2, 1) @ link)
        return -xp.mean(xp.log2(xp.diagonal(errors, axis1=1, axis2=2).real))

    return rate, (normal(0, 2, 8, 4), normal(1, n, 6, 8) + 1j * normal(2, n, 6, 8))


@program("grad", 8, 256)
def particle_mesh(lib, n):
    xp, k = lib.xp, np.hypot(np.fft.fftfreq(n)[:, None], np.fft.rfftfreq(n))
    green = 1 / (k**2 + 1 / n**2)

    def energy(positions, masses):
        cells = xp.floor(positions).astype(int)
        shares, density = (1 - (positions - cells), positions - cells), 0
        for i, j in np.ndindex(2, 2):
            bins = (cells[:, 0] + i) % n * n + (cells[:, 1] + j) % n
            density = density + lib.add_at(n * n, bins, masses * shares[i][:, 0] * shares[j][:, 1])
        contrast = density.reshape(n, n) / xp.mean(density) - 1
        return xp.vdot(contrast, xp.fft.irfft2(green * xp.fft.rfft2(contrast)))

    return energy, (n * uniform(0, 2 * n * n, 2), 1 + uniform(1, 2 * n * n))


@program("grad", 4, 1500)
def drawdown_risk(lib, n):
    xp = lib.xp

    def risk(weights, returns):
        daily = returns @ weights
        wealth = xp.exp(xp.cumsum(xp.log1p(daily), axis=1))
        worst = xp.max(1 - wealth / xp.maximum.accumulate(wealth, axis=1), axis=1)
        sharpe = xp.mean(daily, axis=1) / xp.std(daily, axis=1, ddof=1)
        return xp.quantile(worst, 0.95) - xp.median(sharpe)

    return risk, (uniform(0, 5), 0.01 * normal(1, n, 250, 5))


@program("grad", 16, 4096)
def sliced_wasserstein(lib, n):
    xp, directions = lib.xp, normal(0, 3, 48, dtype=F32)

    def loss(params, colours, palette):
        graded = lib.special.expit(colours @ params[0] + params[1])
        gaps = xp.sort(graded @ directions, axis=0) - xp.sort(palette @ directions, axis=0)
        return xp.mean(gaps**2) + xp.mean((xp.cov(graded.T) - xp.cov(palette.T)) ** 2)

    params = (normal(1, 3, 3, dtype=F32), normal(2, 3, dtype=F32))
    return loss, (params, normal(3, n, 3, dtype=F32), uniform(4, n, 3, dtype=F32))


@program("grad", 64, 50_000)
def shallow_water(lib, n):
    xp = lib.xp

    def step(state):
        back, ahead = state - xp.roll(state, 1, 1), xp.roll(state, -1, 1) - state
        slope = xp.where(back * ahead > 0, xp.sign(back) * xp.minimum(abs(back), abs(ahead)), 0)
        left, right = state + slope / 2, xp.roll(state - slope / 2, -1, 1)
        depth, flow = (left + right) / 2
        speed = abs(flow / depth) + xp.sqrt(9.81 * depth)
        flux = xp.stack([flow, flow**2 / depth + 9.81 * depth**2 / 2]) - speed * (right - left) / 2
        return state - 0.05 * (flux - xp.roll(flux, 1, 1))

    def misfit(state, gauges):
        for _ in range(3):
            state = step(state)
        return xp.sum((state[0, ::8] - gauges) ** 2)

    return misfit, (1 + 0.2 * uniform(0, 2, n), 1 + 0.2 * uniform(1, n // 8))


@program("grad", 30, 10_000)
def canonical_correlation(lib, n):
    xp = lib.xp

    def basis(x, w):
        features = xp.arcsinh(x @ w)
        return xp.linalg.qr(features - features.mean(0))[0]

    def loss(weights, x, y):
        overlap = basis(x, weights[0]).T @ basis(y, weights[1])
        return -xp.sum(xp.sqrt(xp.linalg.eigvalsh(overlap @ overlap.T)[-4:]))

    return loss, (
        [normal(0, 40, 12) / 6, normal(1, 24, 12) / 5],
        normal(2, n, 40),
        normal(3, n, 24),
    )


@program("grad", 16, 384)
def structural_similarity(lib, n):
    xp, bell = lib.xp, np.exp(-(np.arange(-5, 6, dtype=F32) ** 2) / 4.5)
    window = np.outer(bell, bell) / bell.sum() ** 2
    blur = lambda image: lib.signal.fftconvolve(image, window, mode="valid")

    def similarity(coarse, truth):
        image = xp.repeat(xp.repeat(coarse, 2, axis=0), 2, axis=1) ** 2.2
        a, b = blur(image), blur(truth)
        spread, shared = blur(image**2 + truth**2) - a**2 - b**2, blur(image * truth) - a * b
        light = (2 * a * b + 1e-4) / (a**2 + b**2 + 1e-4)
        return xp.mean(light * (2 * shared + 9e-4) / (spread + 9e-4))

    return similarity, (uniform(0, n // 2, n // 2, dtype=F32), uniform(1, n, n, dtype=F32))


@program("grad", 30, 100_000)
def box_regression(lib, n):
    xp = lib.xp

    def loss(outputs, anchors, truth, is_object):
        centre = anchors[:, :2] + outputs[:, :2] * anchors[:, 2:]
        size = anchors[:, 2:] * xp.exp(outputs[:, 2:4])
        low = xp.maximum(centre - size / 2, truth[:, :2] - truth[:, 2:] / 2)
        high = xp.minimum(centre + size / 2, truth[:, :2] + truth[:, 2:] / 2)
        shared = xp.prod(xp.clip(high - low, 0, None), axis=1)
        overlap = shared / (xp.prod(size, axis=1) + xp.prod(truth[:, 2:], axis=1) - shared)
        right = lib.special.expit(xp.where(is_object, outputs[:, 4], -outputs[:, 4]))
        return xp.mean(is_object * (1 - overlap) - (1 - right) ** 2 * xp.log(right))

    boxes = 0.5 + uniform(1, 2, n, 4, dtype=F32)
    return loss, (0.3 * normal(0, n, 5, dtype=F32), *boxes, uniform(2, n) < 0.3)


@program("grad", 12, 3000)
def item_response(lib, n):
    xp, special = lib.xp, lib.special

    def log_posterior(params, answers):
        ability, difficulty, slope, guess = params
        known = special.expit(xp.exp(slope) * (ability[:, None] - difficulty))
        p = guess + (1 - guess) * known
        fit = special.xlogy(answers, p) + special.xlog1py(1 - answers, -p)
        prior = xp.sum(lib.stats.beta.logpdf(guess, 5, 17)) + xp.sum(lib.stats.cauchy.logpdf(slope))
        return xp.sum(fit) + prior - ability @ ability / 2

    params = (normal(0, n), normal(1, 60), 0.3 * normal(2, 60), 0.1 + 0.2 * uniform(3, 60))
    return log_posterior, (params, 1.0 * integers(4, 2, n, 60))


@program("jacobian", 5, 200)
def power_flow(lib, n):
    xp, lines = lib.xp, np.triu(uniform(0, n, n) < 4 / n, 1) | np.eye(n, k=1, dtype=bool)
    branches = (lines | lines.T) / (0.02 + 0.1j)

    def mismatch(state, admittance, demand):
        angle, magnitude = xp.split(state, 2)
        voltage = xp.concatenate([xp.ones(1), (1 + magnitude) * xp.exp(1j * angle)])
        power = (voltage * xp.conj(admittance @ voltage) + demand)[1:]
        return xp.hstack([power.real, power.imag])

    admittance = np.diag(branches.sum(1)) - branches
    return mismatch, (0.05 * normal(1, 2 * n - 2), admittance, uniform(2, n) * (1 + 0.3j))


@program("jacobian", 100, 50_000)
def stellar_spectrum(lib, n):
    xp, grid = lib.xp, np.linspace(-1, 1, n)
    template = 1 - 0.6 * np.sin(40 * grid) ** 8

    def residuals(p, seen):
        shifted = xp.interp(grid + 0.01 * p[0], grid, template)
        profile = xp.exp(-((np.arange(-10, 11) / (2 + p[1])) ** 2))
        broadened = xp.convolve(shifted ** p[2], profile / xp.sum(profile), mode="same")
        flux = broadened * xp.polyval(p[3:], grid)
        return flux / xp.trapezoid(flux, grid) - seen

    return residuals, (0.5 + uniform(0, 7), uniform(1, n))


@program("jacobian", 20, 20_000)
def rotation_curve(lib, n):
    xp, special = lib.xp, lib.special

    def velocity(p, x, y):
        bulge, core, halo, scale, gas, extent, tilt, turn = p
        major, minor = x * xp.cos(turn) + y * xp.sin(turn), y * xp.cos(turn) - x * xp.sin(turn)
        r = xp.sqrt(major**2 + (minor / xp.cos(tilt)) ** 2)
        stars = bulge * special.gammainc(4.5, 3.67 * xp.sqrt(r / core))
        dark = halo * (xp.log1p(r / scale) - r / (r + scale))
        clouds = -gas * (xp.expm1(-r / extent) + r / extent * xp.exp(-r / extent))
        return xp.sqrt((stars + dark + clouds) / r) * xp.sin(tilt) * major / r

    return velocity, (0.3 + uniform(0, 8), *(3 * normal(1, 2, n)))


@program("hessian", 64, 65_536)
def whittle_likelihood(lib, n):
    xp, lag = lib.xp, np.exp(-2j * np.pi * np.fft.rfftfreq(n)[1:])

    def loss(p, series):
        powers = lag[:, None] ** np.arange(1, 3)
        response = (1 + powers @ p[:2]) / (1 - powers @ p[2:4])
        density = xp.exp(p[4]) * xp.abs(response) ** 2 * xp.abs(1 - lag) ** (-2 * p[5])
        periodogram = xp.abs(xp.fft.rfft(series)[1:]) ** 2 / n
        return xp.sum(xp.log(density) + periodogram / density)

    return loss, (0.3 * uniform(0, 6), normal(1, n))


@program("hessian", 40, 20_000)
def disease_progression(lib, n):
    xp = lib.xp

    def loss(log_rates, before, after, months):
        rates = xp.diag(xp.exp(log_rates[:4]), 1) + xp.diag(xp.exp(log_rates[4:]), -1)
        monthly = lib.linalg.expm(rates - xp.diag(rates.sum(1)))
        transitions = xp.stack([xp.linalg.matrix_power(monthly, k) for k in (1, 3, 6, 12)])
        return -xp.sum(xp.log(transitions[months, before, after]))

    return loss, (0.3 * normal(0, 8) - 1, *integers(1, 5, 2, n), integers(2, 4, n))


@program("vmap", 2, 1024)
def quantum_classifier(lib, n):
    xp, bits = lib.xp, np.indices((2,) * 6, dtype=F32)
    entangler = 1 - 2 * (np.sum(bits[1:] * bits[:-1], axis=0) % 2)

    def expectation(angles, amplitudes):
        state = (amplitudes / xp.linalg.norm(amplitudes)).reshape(entangler.shape)
        for qubit in range(6):
            cos, sin = xp.cos(angles[0, qubit]), xp.sin(angles[0, qubit])
            phase = xp.exp(1j * angles[1, qubit])
            gate = xp.array([[cos, -sin * phase], [sin, cos * phase]])
            state = entangler * xp.moveaxis(xp.tensordot(gate, state, (1, qubit)), 0, qubit)
        return xp.sum(xp.abs(state) ** 2 * (1 - 2 * bits[-1]))

    return expectation, (normal(0, 2, 6, dtype=F32), normal(1, n, 64, dtype=F32))


@program("vmap", 4, 5000)
def listwise_ranking(lib, n):
    xp = lib.xp

    def loss(w, query):
        features, relevance = query[:, :-1], query[:, -1]
        scores = xp.take(features @ w, xp.argsort(-relevance))
        scores = scores - xp.max(scores)
        remaining = xp.flip(xp.cumsum(xp.flip(xp.exp(scores))))
        return xp.average(
            xp.log(remaining) - scores, weights=1 / xp.log2(xp.arange(2, 42, dtype=F32))
        )

    return loss, (0.3 * normal(0, 15, dtype=F32), normal(1, n, 40, 16, dtype=F32))


@program("vmap", 3, 2000)
def kalman_scores(lib, n):
    xp, sensor = lib.xp, np.eye(2, 4)
    motion = np.kron([[1, 0.1], [0, 1]], np.eye(2))

    def loss(log_noise, track):
        mean, covariance, total = xp.zeros(4), xp.eye(4), 0
        for seen in track:
            mean = motion @ mean
            covariance = motion @ covariance @ motion.T + xp.diag(xp.exp(log_noise[:4]))
            surprise = seen - sensor @ mean
            spread = sensor @ covariance @ sensor.T + xp.exp(log_noise[4]) * xp.eye(2)
            gain = xp.linalg.solve(spread, sensor @ covariance).T
            mean, covariance = mean + gain @ surprise, covariance - gain @ spread @ gain.T
            total += surprise @ xp.linalg.solve(spread, surprise) + xp.linalg.slogdet(spread)[1]
        return total

    return loss, (0.3 * normal(0, 5), normal(1, n, 5, 2))
