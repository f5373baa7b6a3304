"""Measures `check_gradients` on the op samples: its false alarms, and the faults that it names.

Run: python -m benchmarks.checker [--order N] [part of a sample's key ...]
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import optree
from tqdm import tqdm

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

import samples  # noqa: E402

import autodiff as ad  # noqa: E402
from autodiff.frontend.standins import stand_in_for  # noqa: E402
from gradients import OPS  # noqa: E402

PRECISIONS = {"float64": (np.float64, np.complex128), "float32": (np.float32, np.complex64)}


def arguments(sample, precision):
    return [np.array(x, PRECISIONS[precision][np.iscomplexobj(x)]) for x in sample.args]


def complaint(sample, precision, **options):
    """What the checker raises or warns of, if anything."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "check_gradients")
        try:
            ad.check_gradients(sample.function, *arguments(sample, precision), **options)
        except (ad.GradientCheckError, RuntimeWarning) as error:
            return error
    return None


def one_percent_wrong(name):
    registry = ad.default_registry.copy()
    right = registry.lookup(name)

    @registry.register(name, override=True)
    def wrong(op, grad):
        return tuple(None if g is None else 1.01 * g for g in right(op, grad))

    return registry


def samples_of_each_rule(table):
    """For each op with a rule, the samples that record it, its own first."""
    found = {}
    for key, family in table.items():
        for sample in family:
            with ad.Tape() as tape:
                stand_in_for(sample.function)(*tape.watch(sample.args))
            for name in {record.name for record in tape.operations} & set(OPS):
                users = found.setdefault(name, [])
                users.insert(0 if name == key else len(users), sample)
    return dict(sorted(found.items()))


def depends_on_rule(sample, precision, name):
    """False where the op gets a gradient of zero, which no factor makes wrong."""

    def gradients(registry):
        value, pullback = ad.vjp(sample.function, *arguments(sample, precision), registry=registry)
        rng = np.random.default_rng(0)
        return pullback(optree.tree_map(lambda y: rng.uniform(1, 2, np.shape(y)), value))

    pairs = zip(gradients(None), gradients(one_percent_wrong(name)))
    return not all(np.allclose(a, b, rtol=1e-4, atol=1e-5) for a, b in pairs)


def is_named(error, name):
    """Whether the error blames the op `name`, and no other."""
    blamed = [line for line in str(error).splitlines() if " is wrong" in line]
    return bool(blamed) and all(f"rule of {name} is wrong" in line for line in blamed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--order", type=int, default=1)
    parser.add_argument("keys", nargs="*", default=[""])
    options = parser.parse_args()
    table = {k: v for k, v in samples.table().items() if any(part in k for part in options.keys)}
    cases = [(f"{key}-{i}", s) for key, family in table.items() for i, s in enumerate(family)]
    recorders = samples_of_each_rule(table)
    faults = 0
    for precision in PRECISIONS:
        rules = {}
        for name, users in recorders.items():
            if sample := next((s for s in users if depends_on_rule(s, precision, name)), None):
                rules[name] = sample
            else:
                print(f"Left out {name} in {precision}: no sample's gradient depends on its rule")
        alarms = caught = named = 0
        for label, sample in tqdm(cases, desc=precision, leave=False, disable=None):
            if error := complaint(sample, precision, order=options.order):
                alarms += 1
                tqdm.write(f"False alarm on {label} in {precision}: {error}")
        for name, sample in tqdm(rules.items(), desc="wrong rules", leave=False, disable=None):
            error = complaint(sample, precision, registry=one_percent_wrong(name))
            caught += isinstance(error, ad.GradientCheckError)
            named += is_named(error, name)
            if not is_named(error, name):
                tqdm.write(f"Did not name {name} in {precision}: {error}")
        print(
            f"{precision}: {alarms} false alarms in {len(cases)} samples; of {len(rules)} rules "
            f"made 1% wrong, {caught} caught and {named} named"
        )
        faults += alarms + len(rules) - named
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
