"""Text that leads back to a number is refused, and other text is free."""

import functools
import io
import logging
import types

import numpy as np
import pytest

import autodiff as ad

X = np.array([0.3, 0.8])
MEMO = {}


def listed(x):
    return " ".join(str(v) for v in x)


def numbers_in(label, text):
    return [float(word) for word in text.split()]


def first_word(text):
    return text.split()[0] + "0"


@functools.cache
def cached(text):
    return 1.0


def memoised(x, path):
    key = f"{x[0]:.6f}"
    if key not in MEMO:
        MEMO[key] = x[0] ** 2
    return 1.0


def looked_up(x, path):
    memo, key = {"0.3": 1.0}, str(x[0])
    return memo[key]


def by_a_buffer(x, path):
    buffer = io.StringIO()
    buffer.write(f"{x[0]} {x[1]}")
    buffer.seek(0)
    return np.loadtxt(buffer)


def by_a_file(x, path):
    with open(path, "w") as file:
        file.write(f"{x[0]} {x[1]}")
    return np.loadtxt(path)


def by_a_list(x, path):
    words = []
    for v in x:
        words.append(f"{v:.9f}")  # noqa: PERF401
    return np.array(words, float)


def by_pandas(x, path):
    pd = pytest.importorskip("pandas")
    return pd.read_csv(io.StringIO(listed(x)), sep=" ", header=None).to_numpy()


@pytest.mark.parametrize(
    "f",
    [
        lambda x, path: np.array(listed(x).split(), dtype=float),
        lambda x, path: np.array([f"{v}" for v in x]).astype(np.float64),
        lambda x, path: np.asarray(str(x)[1:-1].split(), "f8"),
        lambda x, path: pytest.importorskip("pandas").to_numeric(listed(x).split()),
        lambda x, path: numbers_in("x", listed(x)),
        lambda x, path: MEMO.get(repr(x), 1.0),
        lambda x, path: float(first_word(listed(x))),
        lambda x, path: float("{a}".format(a=str(x[0]))),  # noqa: UP032
        lambda x, path: cached(str(x)),
        *(memoised, looked_up, by_a_buffer, by_a_file, by_a_list, by_pandas),
    ],
)
def test_text_that_leads_to_a_number_is_refused(f, tmp_path):
    with pytest.raises(ad.AutodiffError, match="text and read back"):
        ad.grad(lambda x: np.sum(f(x, tmp_path / "numbers.txt")))(X)


def report(text, share):
    logging.getLogger(__name__).info("%s %f", text, float(share))
    return 2


def test_other_text_is_free(tmp_path):
    notes, widths = {}, {n: n for n in range(99)}

    def f(x):
        text, lines = f"{x[0]:.2f} and {x[1]}", []
        lines.append(text)
        notes[text] = widths[len(text)]
        for i in range(2):
            float(report(text, x[i]))
        float(types.SimpleNamespace(label=text, size=2).size)
        assert "nan" not in text and text not in ("", "inf") and text[text.index(".")] == "."
        with open(tmp_path / "log", "w") as file:
            file.write(text.split()[0] + f" {float(x[1]):.1f}")
        print(np.array(lines), f"{np.array(x, dtype=float)}", notes.get("a", text))
        return float(x @ x) * widths[2]

    assert ad.grad(f)(X).tolist() == (4 * X).tolist()
