from gradients.transfers import move

from . import Sample, real

# A move between two libraries needs a device, and is among the tests of the CuPy front end.
SAMPLES = {
    "Move": [Sample(lambda x: move(x, source="numpy", target="numpy"), real(3), host_only=True)]
}
